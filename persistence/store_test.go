package persistence

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestConditionComparesInstantsNotZones(t *testing.T) {
	now := time.Now()
	there := now.In(time.FixedZone("there", 3600))
	assert.True(t, Condition{Seen: &Record{Expires: now, LeaseEnd: now}}.Holds(&Record{Expires: there, LeaseEnd: there}))
}

func TestConditionTellsAbsentFromExpired(t *testing.T) {
	now := time.Now()
	expired := &Record{Expires: now}
	assert.True(t, Condition{Now: now}.Holds(nil))
	assert.True(t, Condition{Now: now}.Holds(expired))
	assert.True(t, Condition{Seen: expired, Now: now}.Holds(expired))
	assert.False(t, Condition{Seen: expired, Now: now}.Holds(nil))
}
