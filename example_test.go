package lambdaonce_test

import (
	"fmt"

	"github.com/lambdaonce/lambdaonce"
)

func ExampleSearch() {
	event := []byte(`{"body": "{\"userId\": \"u-1\", \"orderId\": 9007199254740993}"}`)

	result, err := lambdaonce.Search("powertools_json(body).[userId, orderId]", event)
	fmt.Println(result, err)
	// Output: ["u-1",9007199254740993] <nil>
}

func ExampleCompile() {
	_, err := lambdaonce.Compile("powertools_jsn(body)")
	fmt.Println(err)
	// Output: jmespath: `powertools_jsn(body)`: unknown function powertools_jsn()
}

func ExampleMustCompile() {
	bodies := lambdaonce.MustCompile(lambdaonce.EnvelopeSQS)

	result, err := bodies.Search([]byte(`{"Records": [{"body": "{\"id\": 1}"}, {"body": "{\"id\": 2}"}]}`))
	if err != nil {
		fmt.Println(err)
		return
	}
	var orders []struct{ ID int64 }
	err = result.Decode(&orders)
	fmt.Println(orders, err)
	// Output: [{1} {2}] <nil>
}
