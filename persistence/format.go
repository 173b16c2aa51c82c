package persistence

// Format is a convention for keys, fingerprints and stored items.
type Format string

// The formats. The zero value is this library's own.
const (
	Native               Format = ""
	PowertoolsPython     Format = "powertools-python"
	PowertoolsTypeScript Format = "powertools-typescript"
)

// Formatter is a Store that can share its records with Powertools.
type Formatter interface {
	Store

	// WithFormat returns a view of the same data that reads and writes the
	// format's items. In it, the Data of a completed record with no Encoding is
	// JSON, and Powertools gets it as the result. Any other completed record
	// must neither replay there nor run again. A store that has the format already
	// returns itself.
	WithFormat(format Format) (Store, error)
}
