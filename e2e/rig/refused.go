package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// write is what the proxy reads of a write request, or of a transaction's action.
type write struct {
	TableName                           string
	Key, Item                           item
	ReturnValuesOnConditionCheckFailure string
	TransactItems                       []map[string]write // by action, such as "Put"
}

// forwardWithItems forwards a request and completes a refusal as DynamoDB would.
func (p *Proxy) forwardWithItems(header http.Header, body []byte) (httpReply, error) {
	p.turn.Lock()
	defer p.turn.Unlock()
	answer, err := p.forward(header, body)
	if err != nil || answer.status != http.StatusBadRequest {
		return answer, err
	}
	var request write
	var refusal exception
	if err := cmp.Or(json.Unmarshal(body, &request), json.Unmarshal(answer.body, &refusal)); err != nil {
		return httpReply{}, err
	}

	switch {
	case strings.HasSuffix(refusal.Type, "ConditionalCheckFailedException"):
		refusal.Item, err = p.refusedItem(header, request)
	case len(refusal.CancellationReasons) > 0:
		for i := range min(len(refusal.CancellationReasons), len(request.TransactItems)) {
			cause := &refusal.CancellationReasons[i]
			cause.Code = cmp.Or(cause.Code, "None")
			for _, action := range request.TransactItems[i] {
				if cause.Code == "ConditionalCheckFailed" && err == nil {
					cause.Item, err = p.refusedItem(header, action)
				}
			}
		}
	default:
		return answer, nil
	}
	return refusal.reply(answer.status), err
}

func (p *Proxy) refusedItem(header http.Header, refused write) (item, error) {
	if refused.ReturnValuesOnConditionCheckFailure != "ALL_OLD" {
		return nil, nil
	}
	key := refused.Key
	if key == nil {
		var described struct {
			Table struct {
				KeySchema []struct{ AttributeName string }
			}
		}
		if err := p.call(header, "DescribeTable", map[string]any{"TableName": refused.TableName}, &described); err != nil {
			return nil, err
		}
		key = item{}
		for _, part := range described.Table.KeySchema {
			key[part.AttributeName] = refused.Item[part.AttributeName]
		}
	}
	var got struct{ Item item }
	err := p.call(header, "GetItem", map[string]any{"TableName": refused.TableName, "Key": key, "ConsistentRead": true}, &got)
	return got.Item, err
}

// call makes an uncounted request with a client's headers. No emulator checks
// the signature.
func (p *Proxy) call(header http.Header, operation string, input, output any) error {
	body, err := json.Marshal(input)
	if err != nil {
		return err
	}
	header = header.Clone()
	header.Set("X-Amz-Target", targetPrefix+operation)
	answer, err := p.forward(header, body)
	if err != nil {
		return err
	}
	if answer.status != http.StatusOK {
		return fmt.Errorf("%s answered %d: %s", operation, answer.status, answer.body)
	}
	return json.Unmarshal(answer.body, output)
}
