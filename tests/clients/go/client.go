// A client of onnxruntime_go. test_clients.py says what it prints.
package main

import (
	"fmt"
	"os"
	"strings"

	ort "github.com/yalue/onnxruntime_go"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func row(numbers ...int64) ort.Value {
	return must(ort.NewTensor(ort.NewShape(1, 4), numbers))
}

func main() {
	ort.SetSharedLibraryPath(os.Args[3])
	check(ort.InitializeEnvironment())
	defer ort.DestroyEnvironment()

	names := []string{"input_ids", "attention_mask", "token_type_ids"}
	encoder := must(ort.NewDynamicAdvancedSession(os.Args[1], names, []string{"last_hidden_state"}, nil))
	states := []ort.Value{nil}
	check(encoder.Run([]ort.Value{row(101, 7592, 2088, 102), row(1, 1, 1, 1), row(0, 0, 0, 0)}, states))
	fmt.Println("numbers", strings.Trim(fmt.Sprint(states[0].(*ort.Tensor[float32]).GetData()), "[]"))

	mixed := must(ort.NewDynamicAdvancedSession(os.Args[2], []string{"words", "scores"}, []string{"echo", "named"}, nil))
	words := must(ort.NewStringTensor(ort.NewShape(1)))
	check(words.SetContents([]string{"två"}))
	results := []ort.Value{nil, nil}
	check(mixed.Run([]ort.Value{words, must(ort.NewTensor(ort.NewShape(1, 2), []float32{1, 2}))}, results))
	fmt.Println("string", must(results[0].(*ort.StringTensor).GetElement(0)))
	keys, values, err := must(results[1].(*ort.Sequence).GetValues())[0].(*ort.Map).GetKeysAndValues()
	check(err)
	fmt.Println("map", must(keys.(*ort.StringTensor).GetElement(1)), values.(*ort.Tensor[float32]).GetData()[1])

	flat := must(ort.NewTensor(ort.NewShape(2), []float32{1, 2}))
	fmt.Println("error", mixed.Run([]ort.Value{words, flat}, []ort.Value{nil, nil}))
}
