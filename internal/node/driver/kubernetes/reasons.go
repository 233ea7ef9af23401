package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// private matches what a cluster's message may hold and a caller must not see:
// addresses, URLs, paths and containers' ids.
var private = regexp.MustCompile(`\w+://[^\s"]+|(?:^|[\s"'=(])/[^\s"']+|\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?\b|\[[0-9a-f:]+\](?::\d+)?|\b[0-9a-f]{64}\b`)

const maxReasonBytes = 600

// quote returns the cluster's words as they may cross the port.
func quote(reason, message string) string {
	message = private.ReplaceAllStringFunc(strings.Join(strings.Fields(message), " "), func(found string) string {
		if strings.ContainsAny(found[:1], ` "'=(`) {
			return found[:1] + "…"
		}
		return "…"
	})
	printable := func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}
	return strings.Map(printable, strings.Trim(fmt.Sprintf("%s: %.*s", reason, maxReasonBytes, message), ": "))
}

// refusal classes an error of the API server's.
func refusal(what string, err error) error {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return err
	case !answered:
		return errors.Join(sandbox.ErrUnavailable.Errorf("the cluster's API server can't be reached; try again"), err)
	}
	code := sandbox.ErrUnavailable
	// A namespace's quota frees up again.
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) && !overQuota(err) {
		code = sandbox.ErrRejected
	}
	return code.Errorf("the cluster refused %s: %s", what, quote(string(status.ErrStatus.Reason), status.ErrStatus.Message))
}

func overQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// hopeless holds the reasons for which a container waits, and no more waiting will help.
var hopeless = map[string]sandbox.Code{
	"ErrImagePull": sandbox.ErrUnavailable, "ImagePullBackOff": sandbox.ErrUnavailable, "CreateContainerError": sandbox.ErrUnavailable,
	"RunContainerError": sandbox.ErrUnavailable, "InvalidImageName": sandbox.ErrRejected, "CreateContainerConfigError": sandbox.ErrRejected,
}

// failureOf says why a pod can't run commands, now or ever, or returns nil.
func failureOf(pod *corev1.Pod, deleted bool) error {
	for i, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil && hopeless[waiting.Reason] != "" {
			code := hopeless[waiting.Reason]
			if strings.Contains(waiting.Message, "code = NotFound") {
				code = sandbox.ErrRejected
			}
			return code.Errorf("the cluster can't start the container %s: %s", status.Name, quote(waiting.Reason, waiting.Message))
		}
		if ended := status.State.Terminated; ended != nil && (ended.ExitCode != 0 || i >= len(pod.Status.InitContainerStatuses)) {
			return sandbox.ErrUnavailable.Errorf("the container %s ended with %d: %s", status.Name, ended.ExitCode, quote(ended.Reason, ended.Message))
		}
	}
	switch {
	case pod.Status.Phase == corev1.PodFailed:
		return sandbox.ErrUnavailable.Errorf("the cluster stopped the sandbox's pod: %s", quote(pod.Status.Reason, pod.Status.Message))
	case deleted || pod.DeletionTimestamp != nil:
		return sandbox.ErrUnavailable.Errorf("the sandbox's pod was deleted")
	}
	return nil
}

// whyUnscheduled returns nothing unless the scheduler has found no machine for the pod.
func whyUnscheduled(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return quote(condition.Reason, condition.Message)
		}
	}
	return ""
}

// explainDelay says what a pod that has not started is waiting for.
func (m *machine) explainDelay(ctx context.Context) string {
	pod := m.latest.Load()
	switch {
	case pod == nil && !m.asked:
		return "its workspace is still in use by an earlier pod or being deleted, or the cluster's API server is slow; try again"
	case pod == nil:
		return "the cluster's API server is slow; try again"
	}
	if reason := whyUnscheduled(pod); reason != "" {
		return reason
	}
	if pod.Status.Phase == corev1.PodRunning && m.files == nil {
		return "its pod runs, and its files sidecar can't be reached; check that NetworkPolicies let the node reach port 8081"
	} else if pod.Status.Phase == corev1.PodRunning {
		return "its pod runs, and doesn't answer; check that the node may use pods/exec, and that the runtime spreads mounts between containers"
	}
	// A kubelet tells only by events of a mount or a runtime that fails, or of a long pull.
	var told corev1.EventList
	if m.driver.api.list(ctx, events, metav1.ListOptions{FieldSelector: "involvedObject.name=" + m.name}, &told) != nil || len(told.Items) == 0 {
		return "its pod is " + string(pod.Status.Phase)
	}
	// A Warning sorts after what is Normal, and names end in the time.
	last := slices.MaxFunc(told.Items, func(a, b corev1.Event) int { return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name)) })
	return quote(last.Reason, last.Message)
}
