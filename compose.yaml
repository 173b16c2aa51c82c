services:
  # DynamoDB Local, for `make test-local` and `sam local invoke`: see docs/reference/deploy.md.
  dynamodb:
    image: amazon/dynamodb-local
    # Without -sharedDb, each access key and Region sees its own tables.
    command: -jar DynamoDBLocal.jar -sharedDb -inMemory
    ports:
      - 127.0.0.1:8000:8000

  # For examples/postgres, at postgres://postgres:postgres@127.0.0.1/postgres.
  # Only `docker compose up -d postgres` starts it.
  postgres:
    profiles: [postgres]
    image: postgres:18
    environment:
      POSTGRES_PASSWORD: postgres
    ports:
      - 127.0.0.1:5432:5432

  # The examples' fake payment provider. Only `sam local` needs it.
  provider:
    profiles: [sam]
    image: golang:1.26
    working_dir: /src
    volumes:
      - .:/src:ro
    command: go run ./examples/provider/serve -listen :8080

networks:
  default:
    name: lambdaonce
