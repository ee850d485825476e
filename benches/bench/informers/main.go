// Command informers is what a sidecar in Go would be at least: client-go metadata informers on the kinds of
// the Flink profile. It takes namespaces as arguments, or none for all, and prints how many objects it holds.
package main

import (
	"fmt"
	"log"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

var selectors = map[schema.GroupVersionResource]string{
	flink("flinkdeployments"):          "",
	flink("flinksessionjobs"):          "",
	flink("flinkstatesnapshots"):       "",
	flink("flinkbluegreendeployments"): "",

	{Group: "apps", Version: "v1", Resource: "deployments"}:            "component=jobmanager",
	{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"}: "component=ingress",
}

func flink(resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "flink.apache.org", Version: "v1beta1", Resource: resource}
}

func main() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	// No rate limit: the default of 5 requests a second would take two minutes over 600 lists.
	config.QPS = -1
	client := metadata.NewForConfigOrDie(config)

	namespaces := os.Args[1:]
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	never := make(chan struct{})
	var informers []cache.SharedIndexInformer
	for _, namespace := range namespaces {
		for resource, selector := range selectors {
			filter := func(options *metav1.ListOptions) { options.LabelSelector = selector }
			informer := metadatainformer.NewFilteredMetadataInformer(client, resource, namespace, 0, nil, filter).Informer()
			go informer.Run(never)
			informers = append(informers, informer)
		}
	}
	objects := 0
	for _, informer := range informers {
		// cache.WaitForCacheSync would look only every 100 ms.
		for !informer.HasSynced() {
			time.Sleep(5 * time.Millisecond)
		}
		objects += len(informer.GetStore().ListKeys())
	}
	fmt.Println(objects)
	<-never
}
