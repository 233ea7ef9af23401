package bootstrap

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// quotedLines is how much of a failed tool's output its error holds.
const quotedLines = 12

// run runs a tool that was made with a context, and shows each line of its output to watch.
func run(cmd *exec.Cmd, watch func(line string)) error {
	// mmdebstrap unmounts and deletes its tree if it and its children get what Ctrl-C sends.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	var last []string
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if line := strings.TrimSpace(lines.Text()); line != "" {
			watch(line)
			last = append(last[max(0, len(last)+1-quotedLines):], line)
		}
	}
	_, _ = io.Copy(io.Discard, output) // A line too long to scan must not block the tool.
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("%s failed (%w): %s", filepath.Base(cmd.Path), err, strings.Join(last, "\n"))
	}
	return nil
}
