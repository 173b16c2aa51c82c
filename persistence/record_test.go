package persistence

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRecordExpiresAtItsExpiryOrNever(t *testing.T) {
	now := time.Now()
	assert.False(t, (&Record{Expires: now.Add(1)}).Expired(now))
	assert.True(t, (&Record{Expires: now}).Expired(now))
	assert.False(t, (&Record{}).Expired(now))
}

func TestRecordIsRunningAbandonedOrNeither(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		record             Record
		running, abandoned bool
	}{
		"live lease": {Record{Status: InProgress, LeaseEnd: now.Add(1)}, true, false},
		"lease ends": {Record{Status: InProgress, LeaseEnd: now}, false, true},
		"released":   {Record{Status: InProgress, LeaseEnd: now.Add(1), Released: true}, false, false},
		"completed":  {Record{Status: Completed}, false, false},
	} {
		assert.Equal(t, test.running, test.record.Running(now), name)
		assert.Equal(t, test.abandoned, test.record.Abandoned(now), name)
	}
}
