package phases

// ErrUnresolved means that Reconcile could not tell what became of an earlier
// call, so Call did not run. Try again later. Its errorType is UnresolvedError.
var ErrUnresolved error = UnresolvedError{}

// UnresolvedError is the type of [ErrUnresolved].
type UnresolvedError struct{}

func (UnresolvedError) Error() string {
	return "phases: Reconcile cannot tell what became of an earlier call, so it was not repeated; try again"
}

// Finding is what [Reconcile] learned. The zero value means that it cannot tell.
type Finding[Answer any] struct {
	verdict verdict
	answer  Answer
	refusal error
}

type verdict int

const (
	cannotTell verdict = iota
	nothingHappened
	happened
)

// Happened says that the call succeeded with this answer. Finish runs next.
func Happened[Answer any](answer Answer) Finding[Answer] {
	return Finding[Answer]{verdict: happened, answer: answer}
}

// Declined says that the call was refused for good. Finish runs next, with the
// answer and the failure. A nil failure means that Reconcile cannot tell.
func Declined[Answer any](answer Answer, failure error) Finding[Answer] {
	if failure == nil {
		return CannotTell[Answer]()
	}
	return Finding[Answer]{verdict: happened, answer: answer, refusal: failure}
}

// NothingHappened says that the remote side has no such request. Call runs next.
func NothingHappened[Answer any]() Finding[Answer] {
	return Finding[Answer]{verdict: nothingHappened}
}

// CannotTell says that the fate of the call is still open, as with a pending
// charge. The attempt ends with [ErrUnresolved].
func CannotTell[Answer any]() Finding[Answer] { return Finding[Answer]{} }
