package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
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

// with completes a report. Its error has the exit code of the worst finding.
func (r tableReport) with(findings []persistence.Finding, err error) (report, error) {
	if err != nil {
		return nil, err
	}
	r.Findings = []finding{}
	for _, f := range findings {
		f.Message = flagNames.Replace(f.Message)
		if r.Findings = append(r.Findings, finding(f)); f.Severe {
			err = exitUnsafeTable.errorf("calls on table %s fail or can run twice", r.Table)
		} else if err == nil {
			err = exitTableWarning.errorf("table %s has warnings", r.Table)
		}
	}
	return r, err
}

// checker holds the flags of create-table, which ends with a check, and of check-table.
type checker struct {
	*location
	create, addIndex bool
}

func createTableCommand(inv *invocation) func() (report, error) {
	c := &checker{location: newTableLocation(inv), create: true}
	inv.group("An existing table").BoolVar(&c.addIndex, "add-index", false, "give it the index of unfinished work, which a new table always has")
	c.declarePostgres()
	return c.check
}

func checkTableCommand(inv *invocation) func() (report, error) {
	c := &checker{location: newTableLocation(inv)}
	c.declarePostgres()
	return c.check
}

func (c *checker) check() (report, error) {
	ctx := c.start()
	if err := c.checkPostgresFlags(); err != nil {
		return nil, err
	} else if c.given("postgres") == "" {
		return c.onDynamoDB(ctx)
	}
	store, err := c.openPostgres(ctx)
	if err == nil && c.create {
		err = store.CreateTable(ctx)
	}
	if err != nil {
		return nil, err
	}
	checked := tableReport{Table: c.schema + "." + c.table, ready: "it has the right columns and indexes, and this role can write to it"}
	return checked.with(store.CheckTable(ctx))
}

func (c *checker) onDynamoDB(ctx context.Context) (report, error) {
	client, _, err := c.openDynamoDB(ctx)
	if err == nil && c.create {
		err = dynamostore.CreateTable(ctx, client, c.table, &c.layout)
	}
	if err == nil && c.addIndex {
		err = dynamostore.AddIndex(ctx, client, c.table)
	}
	if err != nil {
		return nil, err
	}
	findings, err := dynamostore.CheckTable(ctx, client, c.table, &c.layout)
	if err != nil {
		return nil, err
	}
	described, err := client.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &c.table})
	if err != nil {
		return nil, err
	}
	checked := tableReport{
		Table: c.table, ready: "it has the right keys and TTL attribute, and no replicas",
		noIndex: "none, so a sweep scans the table: if you sweep, run create-table --add-index",
	}
	for _, index := range described.Table.GlobalSecondaryIndexes {
		if *index.IndexName == dynamostore.IndexName {
			checked.Index = strings.ToLower(string(index.IndexStatus))
		}
	}
	return checked.with(findings, nil)
}
