package dynamotest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/stretchr/testify/assert"
)

const targetPrefix = "DynamoDB_20120810."

// Reply is a server's answer.
type Reply struct {
	Status int
	Body   string
}

// Failure is the reply for an error code, such as "ThrottlingException".
func Failure(status int, code string) Reply {
	return Reply{status, fmt.Sprintf(`{"__type":"com.amazonaws.dynamodb.v20120810#%s","message":"injected"}`, code)}
}

// An Interceptor answers a request, with or without forwarding it to the
// server. It gets one request at a time, and must not use the DB.
type Interceptor func(operation string, body []byte, forward func() Reply) Reply

func (db *DB) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // The client has gone.
	}
	operation := strings.TrimPrefix(r.Header.Get("X-Amz-Target"), targetPrefix)
	forward := func() Reply {
		reply := db.forward(r, operation, body)
		if db.refusedItems && operation == "PutItem" && strings.Contains(reply.Body, "ConditionalCheckFailedException") {
			reply.Body = db.refusalWithItem(r, body)
		}
		return reply
	}

	db.mu.Lock()
	defer db.mu.Unlock()
	db.requests[operation]++
	var reply Reply
	if db.intercept != nil {
		reply = db.intercept(operation, body, forward)
	} else {
		reply = forward()
	}
	w.Header().Set("Content-Type", "application/x-amz-json-1.0")
	w.WriteHeader(reply.Status)
	_, _ = io.WriteString(w, reply.Body) // The client may have gone.
}

// forward borrows a client's headers. No emulator checks the signature.
func (db *DB) forward(from *http.Request, operation string, body []byte) Reply {
	request := httptest.NewRequestWithContext(context.WithoutCancel(from.Context()), http.MethodPost, "/", bytes.NewReader(body))
	request.Header = from.Header.Clone()
	request.Header.Set("X-Amz-Target", targetPrefix+operation)
	recorder := httptest.NewRecorder()
	db.server.ServeHTTP(recorder, request)
	return Reply{recorder.Code, recorder.Body.String()}
}

func (db *DB) refusalWithItem(from *http.Request, body []byte) string {
	var put struct {
		TableName, ReturnValuesOnConditionCheckFailure string
		Item                                           map[string]json.RawMessage
	}
	assert.NoError(db.t, json.Unmarshal(body, &put))
	refusal := map[string]any{"__type": "ConditionalCheckFailedException", "message": "The conditional request failed"}
	if put.ReturnValuesOnConditionCheckFailure == "ALL_OLD" {
		key := map[string]json.RawMessage{}
		for _, attr := range db.keyAttrs[put.TableName] {
			key[attr] = put.Item[attr]
		}
		get, err := json.Marshal(map[string]any{"TableName": put.TableName, "Key": key, "ConsistentRead": true})
		assert.NoError(db.t, err)
		// The answer's one member is Item, which is the name that a refusal uses.
		assert.NoError(db.t, json.Unmarshal([]byte(db.forward(from, "GetItem", get).Body), &refusal))
	}
	encoded, err := json.Marshal(refusal)
	assert.NoError(db.t, err)
	return string(encoded)
}
