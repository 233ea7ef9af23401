package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
)

// cpuPeriodMicroseconds is the kernel's default, over which a quota is measured.
const cpuPeriodMicroseconds = 100_000

// Group is one sandbox's cgroup. It does nothing for a controller that its tree lacks.
type Group struct {
	tree *Tree
	at   directories
}

// NewGroup makes a cgroup with hard caps on memory and tasks, and no swap.
func (t *Tree) NewGroup(name string, memoryBytes, tasks int64) (_ *Group, err error) {
	g := &Group{tree: t, at: t.root.join(name)}
	defer func() {
		if err != nil {
			err = errors.Join(err, g.Remove())
		}
	}()
	for _, path := range g.at.distinct() {
		if err := os.Mkdir(path, 0o755); err != nil {
			return nil, err
		}
	}
	memory := strconv.FormatInt(memoryBytes, 10)
	if t.unified {
		err = errors.Join(g.write(Memory, "memory.max", memory), ifPresent(g.write(Memory, "memory.swap.max", "0")))
	} else {
		err = errors.Join(
			g.write(Memory, "memory.limit_in_bytes", memory),
			ifPresent(g.write(Memory, "memory.memsw.limit_in_bytes", memory)),
			g.write(Memory, "memory.swappiness", "0"))
	}
	if err := errors.Join(err, g.write(PIDs, "pids.max", strconv.FormatInt(tasks, 10))); err != nil {
		return nil, err
	}
	return g, nil
}

// ifPresent forgives a file that a kernel without swap accounting lacks.
func ifPresent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (g *Group) write(controller Controller, file, value string) error {
	if g.at[controller] == "" {
		return nil
	}
	return cgroups.WriteFile(g.at[controller], file, value)
}

// LimitCPU sets the CPU quota.
func (g *Group) LimitCPU(millicores int64) error {
	quota := millicores * cpuPeriodMicroseconds / 1000
	if g.tree.unified {
		return g.write(CPU, "cpu.max", strconv.FormatInt(quota, 10)+" "+strconv.Itoa(cpuPeriodMicroseconds))
	}
	// Version 1 refuses a quota above an ancestor's, which then holds anyway.
	if inherited := g.inheritedQuota(); inherited > 0 {
		quota = min(quota, inherited)
	}
	return g.write(CPU, "cpu.cfs_quota_us", strconv.FormatInt(quota, 10))
}

// inheritedQuota returns the tightest quota above a version 1 group, scaled to
// our period, or zero.
func (g *Group) inheritedQuota() int64 {
	for path := g.tree.home[CPU]; path != ""; path = filepath.Dir(path) {
		quota, quotaErr := fscommon.GetCgroupParamInt(path, "cpu.cfs_quota_us")
		period, periodErr := fscommon.GetCgroupParamInt(path, "cpu.cfs_period_us")
		if quotaErr != nil || periodErr != nil {
			break
		}
		if quota > 0 {
			return quota * cpuPeriodMicroseconds / period
		}
	}
	return 0
}

// LiftCPU removes the CPU quota.
func (g *Group) LiftCPU() error {
	if g.tree.unified {
		return g.write(CPU, "cpu.max", "max")
	}
	return g.write(CPU, "cpu.cfs_quota_us", "-1")
}

// SetIdle gives the group only the time that its siblings leave, or an equal share again.
func (g *Group) SetIdle(idle bool) error {
	flag, weight, shares := "0", "100", "1024"
	if idle {
		flag, weight, shares = "1", "1", "2"
	}
	// It sets the weight too. Linux before 5.15 has only that.
	if err := g.write(CPU, "cpu.idle", flag); !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if g.tree.unified {
		return g.write(CPU, "cpu.weight", weight)
	}
	return g.write(CPU, "cpu.shares", shares)
}

// Start starts cmd inside the group, so that it is never outside for an instant.
// The caller's goroutine must be locked to a thread other than the main one.
func (g *Group) Start(cmd *exec.Cmd) error {
	paths := g.at.distinct()
	if g.tree.unified && len(paths) > 0 {
		directory, err := os.Open(paths[0])
		if err != nil {
			return err
		}
		defer directory.Close()
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(directory.Fd())
		return cmd.Start()
	}
	// Version 1 can't clone into a cgroup, but a child is born in those of the
	// thread that forks it. Moving one's own thread also avoids the global lock,
	// and the RCU grace period, that moving a process takes.
	err := moveThread(paths)
	if err == nil {
		err = cmd.Start()
	}
	return errors.Join(err, moveThread(g.tree.home.distinct()))
}

func moveThread(paths []string) error {
	var errs []error
	for _, path := range paths {
		errs = append(errs, cgroups.WriteFile(path, "tasks", "0"))
	}
	return errors.Join(errs...)
}

// OOMKills counts the processes that the kernel killed for the memory cap.
func (g *Group) OOMKills() (uint64, error) {
	if g.tree.unified {
		return g.counter(Memory, "memory.events", "oom_kill")
	}
	return g.counter(Memory, "memory.oom_control", "oom_kill")
}

// RefusedForks counts the tasks that the kernel refused for the task cap.
func (g *Group) RefusedForks() (uint64, error) {
	return g.counter(PIDs, "pids.events", "max")
}

func (g *Group) counter(controller Controller, file, key string) (uint64, error) {
	if g.at[controller] == "" {
		return 0, nil
	}
	return fscommon.GetValueByKey(g.at[controller], file, key)
}

// Remove kills what is left in the group, and removes it.
func (g *Group) Remove() error {
	var errs []error
	for _, path := range g.at.distinct() {
		errs = append(errs, remove(path))
	}
	return errors.Join(errs...)
}
