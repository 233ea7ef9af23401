package architecture

import "testing"

func TestGoModAllowsGoInstall(t *testing.T) {
	goMod := readGoMod(t)
	for _, replace := range goMod.Replace {
		t.Errorf("go.mod replaces %s: `go install` refuses such a module", replace.Old.Path)
	}
	for _, exclude := range goMod.Exclude {
		t.Errorf("go.mod excludes %s: `go install` refuses such a module", exclude.Mod)
	}
}
