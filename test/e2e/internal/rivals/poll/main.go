//go:build e2e

// Poll tries once a second to build a client from a kubeconfig, as kubeadm
// does. It asks the server nothing. Usage: poll KUBECONFIG.
package main

import (
	"log"
	"os"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	for ; ; time.Sleep(time.Second) {
		config, err := clientcmd.BuildConfigFromFlags("", os.Args[1])
		if err == nil {
			_, err = kubernetes.NewForConfig(config)
		}
		if err == nil {
			return
		}
		log.Print("waiting")
	}
}
