package keys

import (
	"context"

	"github.com/aws/aws-lambda-go/lambdacontext"
)

// Tenant returns Lambda's tenant ID, which scopes every key, or "".
func Tenant(ctx context.Context) string {
	if invocation, ok := lambdacontext.FromContext(ctx); ok {
		return invocation.TenantID
	}
	return ""
}
