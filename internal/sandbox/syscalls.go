package sandbox

// syscallGroups sorts Linux's system calls into the groups that a filter can
// name. A name that an architecture lacks is ignored there.
var syscallGroups = map[string]string{
	// Processes, threads, memory, signals, clocks and identity.
	"core": `
		clone clone3 fork vfork execve execveat exit exit_group wait4 waitid restart_syscall
		getpid getppid gettid getpgid getpgrp getsid setpgid setsid set_tid_address
		pidfd_open pidfd_send_signal prctl arch_prctl seccomp rseq set_robust_list get_robust_list
		landlock_create_ruleset landlock_add_rule landlock_restrict_self
		futex futex_waitv futex_wake futex_wait futex_requeue membarrier
		brk mmap munmap mremap mprotect msync madvise mincore mseal memfd_create map_shadow_stack
		mlock mlock2 munlock mlockall munlockall pkey_alloc pkey_free pkey_mprotect
		mbind get_mempolicy set_mempolicy
		kill tkill tgkill pause sigaltstack rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending
		rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo signalfd signalfd4
		time times gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm
		getitimer setitimer timer_create timer_delete timer_settime timer_gettime timer_getoverrun
		timerfd_create timerfd_settime timerfd_gettime
		sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam
		sched_getscheduler sched_setscheduler sched_getattr sched_setattr sched_rr_get_interval
		sched_get_priority_min sched_get_priority_max getpriority setpriority ioprio_get ioprio_set getcpu
		getuid geteuid getresuid getgid getegid getresgid getgroups capget capset
		setuid setreuid setresuid setfsuid setgid setregid setresgid setfsgid setgroups
		getrlimit setrlimit prlimit64 getrusage sysinfo uname getrandom`,

	// Descriptors, files, directories and waiting on them.
	"files": `
		open openat openat2 creat close close_range dup dup2 dup3 fcntl ioctl flock lseek pipe pipe2
		read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2
		sendfile splice tee vmsplice copy_file_range readahead fadvise64 fallocate cachestat
		truncate ftruncate sync syncfs fsync fdatasync sync_file_range
		stat lstat fstat newfstatat fstatat statx statfs fstatfs access faccessat faccessat2
		getcwd chdir fchdir getdents getdents64 mkdir mkdirat rmdir mknod mknodat
		link linkat symlink symlinkat readlink readlinkat unlink unlinkat rename renameat renameat2
		umask chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat
		getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr
		listxattr llistxattr flistxattr removexattr lremovexattr fremovexattr
		poll ppoll select pselect6 eventfd eventfd2
		epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
		inotify_init inotify_init1 inotify_add_watch inotify_rm_watch
		io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents`,

	// System V and POSIX shared memory, semaphores and queues.
	"ipc": `
		shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl
		mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr`,

	// Unix sockets and loopback; there is no other interface.
	"sockets": `
		socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername
		getsockopt setsockopt sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg`,

	"mounts": `
		mount umount2 pivot_root chroot open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr`,
	"namespaces": `unshare setns`,
	"ptrace":     `ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp personality`,
	"bpf":        `bpf perf_event_open`,
	"keyrings":   `add_key request_key keyctl`,
	"modules":    `init_module finit_module delete_module kexec_load kexec_file_load`,
	"io_uring":   `io_uring_setup io_uring_enter io_uring_register`,
	"system": `
		reboot syslog acct swapon swapoff quotactl sethostname setdomainname vhangup iopl ioperm modify_ldt
		settimeofday clock_settime clock_adjtime adjtimex userfaultfd fanotify_init fanotify_mark
		name_to_handle_at open_by_handle_at migrate_pages move_pages`,
}

// launchSyscalls are the calls that the guest makes, already under the filter,
// to start a command. Were one denied, the guest itself would fail.
const launchSyscalls = `
	clone3 execve exit exit_group wait4 futex nanosleep sched_yield getpid gettid tgkill mmap munmap madvise
	rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack clock_gettime prlimit64 setsid setuid setgid setgroups
	pipe2 read write close fcntl dup3 chdir`
