// Judges objects as Flux does, with Flux's own libraries.
//
// It reads {"checks": HEALTH_CHECK_EXPRS, "objects": [...]} and prints one line for each object: its status, or "Error".
// An object whose kind has no check gets Flux's stock check.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/runtime/cel"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func main() {
	var input struct {
		Checks []kustomize.CustomHealthCheck
		// Unstructured keeps whole numbers whole. With floats, Flux would skip its check of the generation.
		Objects []*unstructured.Unstructured
	}
	if err := json.NewDecoder(os.Stdin).Decode(&input); err != nil {
		log.Fatal(err)
	}
	evaluators := map[string]*cel.StatusEvaluator{}
	for _, check := range input.Checks {
		evaluator, err := cel.NewStatusEvaluator(&check.HealthCheckExpressions)
		if err != nil {
			log.Fatal(err)
		}
		evaluators[check.Kind] = evaluator
	}
	for _, object := range input.Objects {
		result, err := judge(evaluators[object.GetKind()], object)
		if err != nil {
			log.Printf("%s: %v", object.GetName(), err)
			fmt.Println("Error")
		} else {
			fmt.Println(result.Status)
		}
	}
}

func judge(evaluator *cel.StatusEvaluator, object *unstructured.Unstructured) (*status.Result, error) {
	if evaluator == nil {
		return status.Compute(object)
	}
	return evaluator.Evaluate(context.Background(), object)
}
