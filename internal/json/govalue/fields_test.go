package govalue_test

import (
	"math/rand/v2"
	"reflect"
	"testing"
)

// randomStruct embeds earlier structs, so that one can be reached in several ways.
func randomStruct(random *rand.Rand, earlier []reflect.Type) reflect.Type {
	tags := []reflect.StructTag{"", "", "", "", `json:"A"`, `json:"B"`, `json:"a"`, `json:"-"`}
	var fields []reflect.StructField
	for _, name := range []string{"A", "B", "C"} {
		field := reflect.StructField{Name: name, Type: reflect.TypeFor[int](), Tag: tags[random.IntN(len(tags))]}
		switch kind := random.IntN(4); {
		case kind == 0:
			continue
		case kind > 1 && len(earlier) > 0:
			field.Type, field.Anonymous = earlier[max(0, len(earlier)-1-random.IntN(2))], true
		}
		fields = append(fields, field)
	}
	return reflect.StructOf(fields)
}

// number gives each integer in v a value of its own.
func number(v reflect.Value, next *int64) {
	if v.CanInt() {
		*next++
		v.SetInt(*next)
		return
	}
	for _, field := range v.Fields() {
		number(field, next)
	}
}

func TestEmbeddedFieldsAreThoseThatEncodingJSONSees(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var types []reflect.Type
		for range 5 {
			types = append(types, randomStruct(random, types))
			pointer := reflect.New(types[len(types)-1])
			number(pointer.Elem(), new(int64))
			requireLikeEncodingJSON(t, pointer.Interface())
		}
	}
}
