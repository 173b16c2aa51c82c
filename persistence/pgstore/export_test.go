package pgstore

import "time"

// SetSilence replaces maxSilence.
func (s *Store) SetSilence(limit time.Duration) { s.silence = limit }
