// Judges objects by Karmada's own interpreters.
//
// It reads a JSON array of objects, and prints an array that says for each whether it is healthy. The argument is a file
// with a ResourceInterpreterCustomization. Without one, it uses the scripts that Karmada ships.
package main

import (
	"encoding/json"
	"log"
	"os"

	configv1alpha1 "github.com/karmada-io/karmada/pkg/apis/config/v1alpha1"
	"github.com/karmada-io/karmada/pkg/resourceinterpreter/customized/declarative/luavm"
	"github.com/karmada-io/karmada/pkg/resourceinterpreter/default/thirdparty"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// An interpreter says whether an object is healthy, and whether it has a script for that kind.
type interpreter func(*unstructured.Unstructured) (healthy bool, hasScript bool, err error)

func main() {
	interpret := interpreter(thirdparty.NewConfigurableInterpreter().InterpretHealth)
	if len(os.Args) > 1 {
		interpret = readCustomization(os.Args[1])
	}
	var objects []*unstructured.Unstructured
	check(json.NewDecoder(os.Stdin).Decode(&objects))
	answers := []bool{}
	for index, object := range objects {
		healthy, hasScript, err := interpret(object)
		if err != nil {
			log.Fatalf("object %d: %v", index, err)
		}
		// Karmada counts a kind that has no script as healthy.
		answers = append(answers, healthy || !hasScript)
	}
	check(json.NewEncoder(os.Stdout).Encode(answers))
}

func readCustomization(path string) interpreter {
	text, err := os.ReadFile(path)
	check(err)
	var customization configv1alpha1.ResourceInterpreterCustomization
	check(yaml.UnmarshalStrict(text, &customization))
	spec := customization.Spec
	// As in Karmada's controller, the script gets only the restricted libraries.
	vm := luavm.New(false, 1)
	return func(object *unstructured.Unstructured) (bool, bool, error) {
		if object.GetAPIVersion() != spec.Target.APIVersion || object.GetKind() != spec.Target.Kind {
			return false, false, nil
		}
		healthy, err := vm.InterpretHealth(object, spec.Customizations.HealthInterpretation.LuaScript)
		return healthy, true, err
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
