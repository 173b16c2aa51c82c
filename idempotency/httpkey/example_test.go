package httpkey_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func newOrderHandler() http.Handler {
	orders := 0
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		orders++
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, "order ", orders)
	})
}

func ExampleMiddleware() {
	once, err := httpkey.Middleware(httpkey.Config{Name: "shop", Store: memstore.New(), Scope: httpkey.SingleCaller})
	if err != nil {
		log.Fatal(err)
	}
	handler := once(newOrderHandler())

	for _, body := range []string{`{"sku":7,"count":1}`, `{"count": 1, "sku": 7}`, `{"sku":7,"count":2}`} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(body))
		r.Header.Set("Idempotency-Key", "8e03978e")
		handler.ServeHTTP(w, r)
		fmt.Println(w.Code, w.Header()["Idempotent-Replayed"], w.Header()["Content-Type"])
	}
	// Output:
	// 201 [] []
	// 201 [true] []
	// 422 [] [application/problem+json]
}

func ExampleLambda() {
	once, err := httpkey.Middleware(httpkey.Config{Name: "shop", Store: memstore.New(), Scope: httpkey.Principal})
	if err != nil {
		log.Fatal(err)
	}
	handler := httpkey.Lambda(once(newOrderHandler())) // for lambda.Start

	response, err := handler.Invoke(context.Background(), []byte(`{
		"httpMethod": "POST", "path": "/orders", "headers": {"idempotency-key": "8e03978e"},
		"requestContext": {"authorizer": {"principalId": "alice"}}
	}`))
	fmt.Println(string(response), err)
	// Output:
	// {"statusCode":201,"headers":{"Content-Type":"text/plain; charset=utf-8"},"multiValueHeaders":{},"body":"order 1"} <nil>
}

func ExampleRESTAPI() {
	orders := 0
	createOrder := func(context.Context, events.APIGatewayProxyRequest) (events.APIGatewayProxyResponse, error) {
		orders++
		return events.APIGatewayProxyResponse{StatusCode: http.StatusCreated, Body: fmt.Sprint("order ", orders)}, nil
	}
	handler, err := httpkey.RESTAPI(createOrder, httpkey.Config{Name: "shop", Store: memstore.New(), Scope: httpkey.APIKey})
	if err != nil {
		log.Fatal(err)
	}

	event := events.APIGatewayProxyRequest{HTTPMethod: "POST", Path: "/orders", Headers: map[string]string{"Idempotency-Key": "8e03978e"}}
	for _, caller := range []string{"alice", "bob", "alice"} {
		event.RequestContext.Identity.APIKeyID = caller
		response, _ := handler(context.Background(), event)
		fmt.Println(caller, response.Body, response.Headers)
	}
	// Output:
	// alice order 1 map[]
	// bob order 2 map[]
	// alice order 1 map[Idempotent-Replayed:true]
}

func ExampleHTTPAPI() {
	createOrder := func(context.Context, events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error) {
		return events.APIGatewayV2HTTPResponse{StatusCode: http.StatusCreated}, nil
	}
	handler, err := httpkey.HTTPAPI(createOrder, httpkey.Config{Name: "shop", Store: memstore.New(), Scope: httpkey.JWTClaim("sub")})
	if err != nil {
		log.Fatal(err)
	}

	event := events.APIGatewayV2HTTPRequest{RawPath: "/orders", Headers: map[string]string{"idempotency-key": "8e03978e"}}
	event.RequestContext.HTTP.Method = http.MethodPost
	event.RequestContext.Authorizer = &events.APIGatewayV2HTTPRequestContextAuthorizerDescription{
		JWT: &events.APIGatewayV2HTTPRequestContextAuthorizerJWTDescription{Claims: map[string]string{"sub": "alice"}},
	}
	for range 2 {
		response, _ := handler(context.Background(), event)
		fmt.Println(response.StatusCode, response.Headers)
	}
	// Output:
	// 201 map[]
	// 201 map[Idempotent-Replayed:true]
}

// In Hybrid mode, a request without a key gets one from its body.
func ExampleALB() {
	ship := func(context.Context, events.ALBTargetGroupRequest) (events.ALBTargetGroupResponse, error) {
		return events.ALBTargetGroupResponse{StatusCode: http.StatusAccepted}, nil
	}
	handler, err := httpkey.ALB(ship, httpkey.Config{
		Name: "ship", Store: memstore.New(), Scope: httpkey.SingleCaller, Mode: httpkey.Hybrid, KeyPath: "orderId",
	})
	if err != nil {
		log.Fatal(err)
	}

	for _, body := range []string{`{"orderId":1}`, `{"orderId":2}`, `{"orderId":1}`} {
		response, _ := handler(context.Background(), events.ALBTargetGroupRequest{HTTPMethod: "POST", Path: "/shipments", Body: body})
		fmt.Println(response.StatusCode, response.Headers)
	}
	// Output:
	// 202 map[]
	// 202 map[]
	// 202 map[Idempotent-Replayed:true]
}

// A 503 is not stored, so the retry runs.
func ExampleFunctionURL() {
	createOrder := func(ctx context.Context, _ events.LambdaFunctionURLRequest) (events.LambdaFunctionURLResponse, error) {
		if idempotency.AttemptFrom(ctx).Number == 1 {
			return events.LambdaFunctionURLResponse{StatusCode: http.StatusServiceUnavailable}, nil
		}
		return events.LambdaFunctionURLResponse{StatusCode: http.StatusCreated}, nil
	}
	handler, err := httpkey.FunctionURL(createOrder, httpkey.Config{Name: "shop", Store: memstore.New(), Scope: httpkey.IAMCaller})
	if err != nil {
		log.Fatal(err)
	}

	event := events.LambdaFunctionURLRequest{RawPath: "/orders", Headers: map[string]string{"idempotency-key": "8e03978e"}}
	event.RequestContext.HTTP.Method = http.MethodPost
	event.RequestContext.Authorizer = &events.LambdaFunctionURLRequestContextAuthorizerDescription{
		IAM: &events.LambdaFunctionURLRequestContextAuthorizerIAMDescription{UserARN: "arn:aws:iam::111122223333:user/alice"},
	}
	for range 3 {
		response, _ := handler(context.Background(), event)
		fmt.Println(response.StatusCode, response.Headers)
	}
	// Output:
	// 503 map[]
	// 201 map[]
	// 201 map[Idempotent-Replayed:true]
}

func ExampleEventFrom() {
	byTenant := func(r *http.Request) (string, error) {
		var tenant string // An empty name is 401.
		if event, ok := httpkey.EventFrom[events.APIGatewayV2HTTPRequest](r.Context()); ok && event.RequestContext.Authorizer != nil {
			tenant, _ = event.RequestContext.Authorizer.Lambda["tenant"].(string)
		}
		return tenant, nil
	}
	handler, err := httpkey.HTTPAPI(func(context.Context, events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error) {
		return events.APIGatewayV2HTTPResponse{StatusCode: http.StatusCreated}, nil
	}, httpkey.Config{Name: "shop", Store: memstore.New(), Scope: byTenant, Mode: httpkey.Hybrid})
	if err != nil {
		log.Fatal(err)
	}

	var anonymous events.APIGatewayV2HTTPRequest
	anonymous.RequestContext.HTTP.Method = http.MethodPost
	response, _ := handler(context.Background(), anonymous)
	fmt.Print(response.Body)
	// Output:
	// {"type":"about:blank","title":"Unauthorized","status":401,"code":"caller_unknown","detail":"The request does not show who sent it."}
}

func ExampleTransport() {
	once, err := httpkey.Middleware(httpkey.Config{Name: "shop", Store: memstore.New(), Scope: httpkey.SingleCaller})
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(once(newOrderHandler()))
	defer server.Close()

	client := &http.Client{Transport: &httpkey.Transport{}}
	response, err := client.Post(server.URL+"/orders", "application/json", strings.NewReader(`{"sku":7}`))
	if err != nil {
		log.Print(err)
		return
	}
	body, _ := io.ReadAll(response.Body)
	response.Body.Close()
	fmt.Println(string(body))
	// Output: order 1
}
