package kubernetes

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/remotecommand"
)

// The resources that a node may touch.
const (
	pods   = "pods"
	claims = "persistentvolumeclaims"
	events = "events"
)

// api is the cluster's API server, within one namespace. It knows only the core
// group: the full client would double the program's size, and slow every start.
type api struct {
	config    *rest.Config
	client    *rest.RESTClient
	namespace string
	options   runtime.ParameterCodec
}

func newAPI(config *rest.Config, namespace string) (*api, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion, config.UserAgent = "/api", &corev1.SchemeGroupVersion, "glovebox-node"
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	// Admission bounds what a node asks, and the server has its own fairness.
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	client, err := rest.RESTClientFor(config)
	return &api{config: config, client: client, namespace: namespace, options: runtime.NewParameterCodec(scheme)}, err
}

func (a *api) request(method, resource string) *rest.Request {
	return a.client.Verb(method).Namespace(a.namespace).Resource(resource)
}

func (a *api) create(ctx context.Context, resource string, object runtime.Object) error {
	return a.request(http.MethodPost, resource).Body(object).Do(ctx).Error()
}

func (a *api) get(ctx context.Context, resource, name string, into runtime.Object) error {
	return a.request(http.MethodGet, resource).Name(name).Do(ctx).Into(into)
}

func (a *api) list(ctx context.Context, resource string, options metav1.ListOptions, into runtime.Object) error {
	return a.request(http.MethodGet, resource).VersionedParams(&options, a.options).Do(ctx).Into(into)
}

func (a *api) patch(ctx context.Context, resource, name, merge string) rest.Result {
	return a.client.Patch(types.MergePatchType).Namespace(a.namespace).Resource(resource).Name(name).Body([]byte(merge)).Do(ctx)
}

// delete succeeds on what is already gone.
func (a *api) delete(ctx context.Context, resource, name string) error {
	if err := a.request(http.MethodDelete, resource).Name(name).Do(ctx).Error(); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// deleteUnchanged deletes a pod only if it is still as it was read.
func (a *api) deleteUnchanged(ctx context.Context, pod *corev1.Pod) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &pod.ResourceVersion}}
	return a.request(http.MethodDelete, pods).Name(pod.Name).Body(options).Do(ctx).Error()
}

// dropIfStopped deletes at once a pod whose containers have all ended. A kubelet
// holds on to one for as long as it can't remove a mount of it.
func (a *api) dropIfStopped(ctx context.Context, pod *corev1.Pod) error {
	statuses := pod.Status.ContainerStatuses
	if len(statuses) == 0 || slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return s.State.Terminated == nil }) {
		return nil
	}
	return a.request(http.MethodDelete, pods).Name(pod.Name).Param("gracePeriodSeconds", "0").Do(ctx).Error()
}

// podsLabelled is the source of an informer.
func (a *api) podsLabelled(selector string) cache.ListerWatcher {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = selector
			list := new(corev1.PodList)
			return list, a.list(ctx, pods, options, list)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.Watch = selector, true
			return a.request(http.MethodGet, pods).VersionedParams(&options, a.options).Watch(ctx)
		},
	}
}

// exec runs a program in the files sidecar, with no shell between.
func (a *api) exec(ctx context.Context, pod string, argv []string, streams remotecommand.StreamOptions) error {
	options := &corev1.PodExecOptions{Container: filesContainer, Command: argv, Stdin: true, Stdout: true, Stderr: true}
	address := a.request(http.MethodPost, pods).Name(pod).SubResource("exec").VersionedParams(options, a.options).URL()
	executor, err := remotecommand.NewWebSocketExecutor(a.config, http.MethodGet, address.String())
	if err != nil {
		return err
	}
	// While it waits for the server's first answer, the library heeds no cancellation.
	hangUp := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { context.AfterFunc(ctx, func() { info.Conn.Close() }) }}
	return executor.StreamWithContext(httptrace.WithClientTrace(ctx, hangUp), streams)
}
