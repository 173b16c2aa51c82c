AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: The lambdaonce examples and their idempotency table

Parameters:
  ProviderUrl:
    Type: String
    Description: Base address of the payment provider's API
    AllowedPattern: ^https?://.+[^/]$
    ConstraintDescription: must be an http or https URL without a final slash

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [arm64]
    MemorySize: 256
    Timeout: 30
    Environment:
      Variables:
        IDEMPOTENCY_TABLE: !Ref IdempotencyTable
        # Empty means the real service. `sam local` overrides only what is declared.
        AWS_ENDPOINT_URL_DYNAMODB: ""

Resources:
  # One table serves every function: each keeps its keys under its own name.
  IdempotencyTable:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: id, AttributeType: S }
      KeySchema:
        - { AttributeName: id, KeyType: HASH }
      TimeToLiveSpecification:
        AttributeName: expiration
        Enabled: true

  PaymentFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: go1.x
    Properties:
      CodeUri: examples/payment
      Environment:
        Variables:
          PROVIDER_URL: !Ref ProviderUrl
      Policies:
        - Statement:
            - Effect: Allow
              Action: [dynamodb:PutItem, dynamodb:GetItem]
              Resource: !GetAtt IdempotencyTable.Arn
      EventInvokeConfig:
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure:
            Type: SQS
            Destination: !GetAtt FailedPayments.Arn

  # Asynchronous invocations that failed on every try.
  FailedPayments:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600 # 14 days
      SqsManagedSseEnabled: true

Outputs:
  IdempotencyTable:
    Value: !Ref IdempotencyTable
  PaymentFunction:
    Value: !Ref PaymentFunction
  FailedPayments:
    Value: !Ref FailedPayments
