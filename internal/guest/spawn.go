package guest

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"syscall"
)

// spawner starts processes from one confined thread, whose restrictions they
// inherit, and reaps every process in the sandbox.
type spawner struct {
	onThread chan func()
	// spawned wakes the reaper when it has run out of children.
	spawned chan struct{}

	// mu is held across a fork, so that a child is registered before it is reaped.
	mu       sync.Mutex
	waiting  map[int]chan<- syscall.WaitStatus
	syscalls []string
	// reaped, unless nil, is closed when the next process is.
	reaped chan struct{}
}

// child is a process that has started.
type child struct {
	pid    int
	exited <-chan syscall.WaitStatus
}

func newSpawner() *spawner {
	s := &spawner{
		onThread: make(chan func()),
		spawned:  make(chan struct{}, 1),
		waiting:  map[int]chan<- syscall.WaitStatus{},
	}
	go func() {
		runtime.LockOSThread()
		for job := range s.onThread {
			job()
		}
	}()
	go s.reap()
	return s
}

func (s *spawner) do(job func() error) error {
	done := make(chan error)
	s.onThread <- func() { done <- job() }
	return <-done
}

// confine restricts the spawning thread. That can't be undone, so every later
// call must ask for the same filter.
func (s *spawner) confine(syscalls []string, p platform) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.syscalls != nil {
		if !slices.Equal(s.syscalls, syscalls) {
			return errors.New("the syscall filter differs from the one installed")
		}
		return nil
	}
	if err := s.do(func() error { return confineThread(syscalls, p) }); err != nil {
		return err
	}
	s.syscalls = syscalls
	return nil
}

func (s *spawner) spawn(program string, argv []string, attributes *syscall.ProcAttr) (child, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var pid int
	err := s.do(func() (err error) {
		pid, err = syscall.ForkExec(program, argv, attributes)
		return err
	})
	if err != nil {
		return child{}, err
	}
	exited := make(chan syscall.WaitStatus, 1)
	s.waiting[pid] = exited
	select {
	case s.spawned <- struct{}{}:
	default:
	}
	return child{pid, exited}, nil
}

// nextReaping returns a channel that is closed when any process is next reaped.
func (s *spawner) nextReaping() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reaped == nil {
		s.reaped = make(chan struct{})
	}
	return s.reaped
}

// reap collects orphans too, whose zombies would count against pids_max.
func (s *spawner) reap() {
	for range s.spawned {
		for {
			var status syscall.WaitStatus
			pid, err := syscall.Wait4(-1, &status, syscall.WALL, nil)
			if errors.Is(err, syscall.EINTR) {
				continue
			} else if err != nil {
				break
			}
			// A command can make the guest its tracer, and then stop.
			if status.Stopped() {
				continue
			}
			s.mu.Lock()
			if exited, ok := s.waiting[pid]; ok {
				exited <- status
				delete(s.waiting, pid)
			}
			if s.reaped != nil {
				close(s.reaped)
				s.reaped = nil
			}
			s.mu.Unlock()
		}
	}
}
