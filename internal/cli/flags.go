package cli

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/glovebox-sh/glovebox/internal/config"
)

// overrides collects the flags that stand for settings.
type overrides []config.Override

// override adds a flag that sets the setting to which field points.
func override[T any](o *overrides, flags *pflag.FlagSet, name, setting string, parse func(string) (T, error), field func(*config.Settings) *T, usage string) {
	flags.Func(name, usage, func(text string) error {
		value, err := parse(text)
		*o = append(*o, config.Override{Setting: setting, Origin: "--" + name, Apply: func(s *config.Settings) { *field(s) = value }})
		return err
	})
}

// textFlag adds a flag that may be left out, but not left empty.
func textFlag(flags *pflag.FlagSet, into *string, name, usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		*into, err = parseText[string](text)
		return err
	})
}

func jsonFlag(cmd *cobra.Command, into *bool) { cmd.Flags().BoolVar(into, "json", false, "print JSON") }

// parseText refuses the empty value that an unset shell variable leaves.
func parseText[T ~string](text string) (T, error) {
	if text == "" {
		return "", errors.New("it is empty; give a value, or leave the flag out")
	}
	return T(text), nil
}

func parseCount(text string) (int64, error) {
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a count; write a whole number, like 1000", text)
	}
	return count, nil
}

var decimalPattern = regexp.MustCompile(`^([0-9]{1,9}(\.[0-9]{1,9})?|\.[0-9]{1,9})$`)

// parseCPU reads cores, or millicores before an m, as Kubernetes does.
func parseCPU(text string) (millicores int64, err error) {
	number, inMillicores := strings.CutSuffix(text, "m")
	value, err := strconv.ParseFloat(number, 64)
	if err != nil || !decimalPattern.MatchString(number) {
		return 0, fmt.Errorf("%.40q is not an amount of CPU; write cores, like 2 or 0.5, or millicores, like 500m", text)
	}
	if !inMillicores {
		value *= 1000
	}
	return int64(math.Round(value)), nil
}

// parseTimeout takes a bare number for seconds, as timeout(1) does.
func parseTimeout(text string) (time.Duration, error) {
	var unit string
	if decimalPattern.MatchString(text) {
		unit = "s"
	}
	timeout, err := time.ParseDuration(text + unit)
	if err != nil || timeout <= 0 {
		return 0, fmt.Errorf("%.40q is not a positive time; write it like 30s or 5m", text)
	}
	return timeout, nil
}

// parsePairs reads a flag's NAME=VALUE entries, of which the last for a name wins.
func parsePairs(flag string, entries []string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, entry := range entries {
		name, value, ok := strings.Cut(entry, "=")
		if !ok {
			return nil, fmt.Errorf("%s: %.80q has no value; write %s NAME=VALUE", flag, name, flag)
		}
		pairs[name] = value
	}
	return pairs, nil
}
