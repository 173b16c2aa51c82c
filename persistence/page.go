package persistence

// Page is a part of a store's in-progress records, as an operator lists them.
type Page struct {
	// Records are the unexpired ones: running, released and abandoned. There
	// may be none although more pages follow.
	Records []Record
	// Unreadable has an error for each record that is damaged or of a later
	// format version.
	Unreadable []error
	// Next is the cursor of the next page, or empty after the last.
	Next string
}
