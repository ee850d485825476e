// Command judge-argocd prints the health that Argo CD's own code gives each object, under a given argocd-cm.
//
// It reads {"config": DATA_OF_ARGOCD_CM, "objects": [...]} and writes a list of {"status", "message"}.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/argoproj/argo-cd/gitops-engine/v3/pkg/health"
	"github.com/argoproj/argo-cd/v3/util/lua"
	"github.com/argoproj/argo-cd/v3/util/settings"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/fake"
)

type request struct {
	Config  map[string]string           `json:"config"`
	Objects []unstructured.Unstructured `json:"objects"`
}

type answer struct {
	// Status is empty if Argo CD has no check for the kind.
	Status  health.HealthStatusCode `json:"status"`
	Message string                  `json:"message"`
	// ByScript is false if no script answered, as when one returns nil.
	ByScript bool `json:"byScript"`
}

// readScripts lets Argo CD find the scripts in its ConfigMap, so that a wrong key shows.
func readScripts(config map[string]string) (lua.ResourceHealthOverrides, error) {
	labels := map[string]string{"app.kubernetes.io/part-of": "argocd"}
	metadata := metav1.ObjectMeta{Namespace: "argocd", Name: "argocd-cm", Labels: labels}
	client := fake.NewSimpleClientset(&corev1.ConfigMap{ObjectMeta: metadata, Data: config})
	return settings.NewSettingsManager(context.Background(), client, "argocd").GetResourceOverrides()
}

func main() {
	var input request
	if err := json.NewDecoder(os.Stdin).Decode(&input); err != nil {
		log.Fatal(err)
	}
	scripts, err := readScripts(input.Config)
	if err != nil {
		log.Fatal(err)
	}
	answers := make([]answer, len(input.Objects))
	for i, object := range input.Objects {
		result, err := health.GetResourceHealth(&object, scripts)
		if err != nil {
			answers[i] = answer{Status: "Error", Message: err.Error()}
		} else if result != nil {
			// An error would have shown above.
			scripted, _ := scripts.GetResourceHealth(&object)
			answers[i] = answer{Status: result.Status, Message: result.Message, ByScript: scripted != nil}
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(answers); err != nil {
		log.Fatal(err)
	}
}
