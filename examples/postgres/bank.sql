CREATE TABLE IF NOT EXISTS accounts (
    id      text PRIMARY KEY,
    balance bigint NOT NULL -- in minor units
);

CREATE TABLE IF NOT EXISTS transfers (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    from_account text NOT NULL REFERENCES accounts,
    to_account   text NOT NULL REFERENCES accounts,
    amount       bigint NOT NULL CHECK (amount > 0)
);

INSERT INTO accounts VALUES ('alice', 10000), ('bob', 0) ON CONFLICT DO NOTHING;
