package idempotency

import "errors"

// NoEffect marks an error as one after which nothing has happened, such as a
// failed validation. It frees the key for a retry even under
// Config.HoldAbandoned. NoEffect(nil) is nil.
func NoEffect(err error) error {
	if err == nil {
		return nil
	}
	return effectMark{error: err, none: true}
}

type effectMark struct {
	error
	none bool
}

func (m effectMark) Unwrap() error { return m.error }

// cutNoEffect reports the mark and takes it off, as it says nothing of an outer
// call. It does not look into joined errors, of which another may have had effects.
func cutNoEffect(err error) (_ error, marked bool) {
	for inner, depth := err, 0; inner != nil; inner, depth = errors.Unwrap(inner), depth+1 {
		switch mark, ok := inner.(effectMark); { //nolint:errorlint // this is the walk
		case ok && !mark.none:
			return err, false
		case ok && depth == 0:
			bare, _ := cutNoEffect(mark.error)
			return bare, true
		case ok:
			return effectMark{error: err}, true
		}
	}
	return err, false
}
