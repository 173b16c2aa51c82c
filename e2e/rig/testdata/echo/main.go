// Echo is a Lambda function that does what its event says, to test the rig.
package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
)

func main() {
	lambda.Start(func(ctx context.Context, word string) (any, error) {
		switch word {
		case "fail":
			return nil, errors.New("as asked")
		case "panic":
			panic("as asked")
		case "exit":
			os.Exit(1)
		case "hang":
			time.Sleep(time.Hour)
		case "time left":
			deadline, _ := ctx.Deadline()
			return time.Until(deadline), nil
		}
		return word, nil
	})
}
