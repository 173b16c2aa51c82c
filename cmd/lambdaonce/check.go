package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
	"github.com/lambdaonce/lambdaonce/persistence/pgstore"
)

type tableReport struct {
	Table string `json:"table"`
	// Index is the status of the index of unfinished work, or empty if there is none.
	Index    string    `json:"index,omitempty"`
	Findings []finding `json:"findings"`

	// ready says what a table with no findings has, and noIndex stands for an empty Index.
	ready, noIndex string
}

type finding struct {
	Check   string `json:"check"`
	Severe  bool   `json:"severe"`
	Message string `json:"message"`
}

func (r tableReport) print(p *printer) {
	if len(r.Findings) == 0 {
		p.line(fmt.Sprintf("Table %s is ready: %s.", r.Table, r.ready))
	}
	for _, f := range r.Findings {
		if f.Severe {
			p.field("Problem", f.Message)
		} else {
			p.field("Warning", f.Message)
		}
	}
	p.field("Index", cmp.Or(r.Index, r.noIndex))
}

// withFindings completes a report. Its error has the exit code of the worst finding.
func withFindings[F dynamostore.Finding | pgstore.Finding](r tableReport, findings []F) (report, error) {
	r.Findings = make([]finding, len(findings))
	for i, f := range findings {
		r.Findings[i] = finding(f)
		r.Findings[i].Message = flagNames.Replace(r.Findings[i].Message)
	}
	if slices.ContainsFunc(r.Findings, func(f finding) bool { return f.Severe }) {
		return r, exitUnsafeTable.errorf("calls on table %s fail or can run twice", r.Table)
	} else if len(findings) > 0 {
		return r, exitTableWarning.errorf("table %s has warnings", r.Table)
	}
	return r, nil
}

// checker holds the flags of create-table, which ends with a check, and of check-table.
type checker struct {
	table            *table
	postgres         *postgres
	create, addIndex bool
}

func createTableCommand(inv *invocation) func() (report, error) {
	c := &checker{table: newTable(inv), create: true}
	inv.group("An existing table").BoolVar(&c.addIndex, "add-index", false, "give it the index of unfinished work, which a new table always has")
	c.postgres = newPostgres(inv, c.table)
	return c.check
}

func checkTableCommand(inv *invocation) func() (report, error) {
	t := newTable(inv)
	return (&checker{table: t, postgres: newPostgres(inv, t)}).check
}

func (c *checker) check() (found report, err error) {
	if chosen, err := c.postgres.chosen(); err != nil {
		return nil, err
	} else if !chosen {
		return c.onDynamoDB()
	}
	err = c.postgres.use(func(ctx context.Context, store *pgstore.Store) error {
		found, err = c.onPostgres(ctx, store)
		return err
	})
	return found, err
}

func (c *checker) onPostgres(ctx context.Context, store *pgstore.Store) (report, error) {
	if c.create {
		if err := store.CreateTable(ctx); err != nil {
			return nil, exitFailed.fromLibrary(err)
		}
	}
	findings, err := store.CheckTable(ctx)
	if err != nil {
		return nil, exitFailed.fromLibrary(err)
	}
	return withFindings(tableReport{
		Table: c.postgres.schema + "." + c.table.name, ready: "it has the right columns and indexes, and this role can write to it",
	}, findings)
}

func (c *checker) onDynamoDB() (report, error) {
	t := c.table
	ctx, cancel := t.context()
	defer cancel()
	client, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	if c.create {
		err = dynamostore.CreateTable(ctx, client, t.name, &t.layout)
	}
	if err == nil && c.addIndex {
		err = dynamostore.AddIndex(ctx, client, t.name)
	}
	if err != nil {
		return nil, exitFailed.fromLibrary(err)
	}
	findings, err := dynamostore.CheckTable(ctx, client, t.name, &t.layout)
	if err != nil {
		return nil, exitFailed.fromLibrary(err)
	}
	described, err := client.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &t.name})
	if err != nil {
		return nil, err
	}
	checked := tableReport{
		Table: t.name, ready: "it has the right keys and TTL attribute, and no replicas",
		noIndex: "none, so a sweep scans the table: if you sweep, run create-table --add-index",
	}
	for _, index := range described.Table.GlobalSecondaryIndexes {
		if *index.IndexName == dynamostore.IndexName {
			checked.Index = strings.ToLower(string(index.IndexStatus))
		}
	}
	return withFindings(checked, findings)
}
