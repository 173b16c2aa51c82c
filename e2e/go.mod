module github.com/lambdaonce/lambdaonce/e2e

go 1.26.0

require github.com/lambdaonce/lambdaonce v0.0.0

replace github.com/lambdaonce/lambdaonce => ../
