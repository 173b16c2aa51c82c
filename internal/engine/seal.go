package engine

import (
	"bytes"
	"context"

	"github.com/lambdaonce/lambdaonce/internal/engine/journal"
	"github.com/lambdaonce/lambdaonce/internal/fault"
)

// seal passes an entry through Config.Codec, if there is one. Neither its error nor
// unseal's has the codec's text, which may quote the data, or a mark of Final.
func (c *Call) seal(ctx context.Context, entry journal.Entry) (_ journal.Entry, err error) {
	if entry.Sealed = c.config.Codec != nil; entry.Sealed {
		if entry.Data, err = c.config.Codec.Encode(ctx, c.Key(), bytes.Clone(entry.Data)); err != nil {
			return entry, fault.Store.Errorf("Config.Codec could not encode the saved work of %s: it failed with a %T", c.Key(), err)
		}
	}
	return entry, nil
}

func (c *Call) unseal(ctx context.Context, entry journal.Entry) ([]byte, error) {
	if !entry.Sealed {
		return entry.Data, nil
	} else if c.config.Codec == nil {
		return nil, fault.Store.Errorf("the saved work of %s was stored with a Config.Codec, and there is none now", c.Key())
	}
	data, err := c.config.Codec.Decode(ctx, c.Key(), bytes.Clone(entry.Data))
	if err != nil {
		return nil, fault.Store.Errorf("Config.Codec could not decode the saved work of %s: it failed with a %T", c.Key(), err)
	}
	return data, nil
}
