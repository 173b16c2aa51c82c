package persistence

import (
	"fmt"
	"reflect"
)

// Wrapper is a Store around another that changes neither keys nor records, as
// for tracing. It has the abilities of the store inside. Their requests go
// straight to that store, unless the wrapper implements the ability's whole
// interface itself.
//
//	type traced struct{ persistence.Store } // with its own Get and Put
//
//	func (t traced) Unwrap() persistence.Store { return t.Store }
//
// A store that does change them, as by encrypting or by adding a prefix, must
// not have Unwrap. It implements each ability that it needs.
type Wrapper interface {
	Store

	// Unwrap returns the store inside.
	Unwrap() Store
}

// As finds an optional ability, such as [Lister] or [Transactor], in the store or
// behind its [Wrapper]s. It goes around no store that has not allowed it with
// Unwrap, and its error then says how to.
func As[Ability Store](store Store) (Ability, error) {
	for {
		ability, ok := store.(Ability)
		if ok {
			return ability, nil
		}
		wanted := reflect.TypeFor[Ability]()
		if _, commits := store.(committer); commits && wanted == reflect.TypeFor[Transactor]() {
			return ability, fmt.Errorf("%T has Commit, and needs CheckWrites too to be a %v", store, wanted)
		}
		if wrapper, ok := store.(Wrapper); ok {
			store = wrapper.Unwrap()
		} else if inner := inside(store); inner != nil {
			return ability, fmt.Errorf("%T hides whether the %T inside it is a %v: if it changes neither keys nor records, "+
				"give it the method Unwrap() persistence.Store, and otherwise implement that interface", store, inner, wanted)
		} else {
			return ability, fmt.Errorf("%T is not a %v", store, wanted)
		}
	}
}

// Validate asks every [Validator] among the store and the stores inside it.
func Validate(store Store) error {
	for ; store != nil; store = inside(store) {
		if value := reflect.ValueOf(store); value.Kind() == reflect.Pointer && value.IsNil() {
			return fmt.Errorf("the %T is nil", store)
		}
		if validator, ok := store.(Validator); ok {
			if err := validator.Validate(); err != nil {
				return err
			}
		}
	}
	return nil
}

// InFormat returns the store as it reads and writes the format. A [Formatter]
// cannot put its view back inside a wrapper, so a wrapped store must have the
// format already.
func InFormat(store Store, format Format) (Store, error) {
	if format == Native {
		return store, nil
	}
	formatter, err := As[Formatter](store)
	if err != nil {
		return nil, err
	}
	view, err := formatter.WithFormat(format)
	if err != nil {
		return nil, err
	}
	for inner := inside(store); inner != nil; inner = inside(inner) {
		if reflect.TypeOf(view) == reflect.TypeOf(store) || reflect.TypeOf(view) != reflect.TypeOf(inner) {
			continue
		}
		if !reflect.ValueOf(view).Comparable() || view != inner {
			return nil, fmt.Errorf("the format would bypass %T: call WithFormat on the %T, and wrap what that returns", store, inner)
		}
		return store, nil
	}
	return view, nil
}

// inside returns the store that a wrapper unwraps to or embeds, or nil.
func inside(store Store) (inner Store) {
	if wrapper, ok := store.(Wrapper); ok {
		return wrapper.Unwrap()
	}
	if value := reflect.Indirect(reflect.ValueOf(store)); value.Kind() == reflect.Struct {
		if field, ok := value.Type().FieldByName("Store"); ok && field.Anonymous && len(field.Index) == 1 {
			inner, _ = value.Field(field.Index[0]).Interface().(Store)
		}
	}
	return inner
}
