package tools

import "testing"

func TestSourceOf(t *testing.T) {
	for want, commands := range map[string][][]string{
		"job.py":           {{"python3", "-u", "job.py", "out.py"}, {"env", "X=1", "python3", "job.py"}, {"bash", "-c", "cd . && python3 'job.py' > out"}},
		"my job.py":        {{"python3", "my job.py"}},
		"job":              {{"sh", "job", "out"}},
		"/workspace/job":   {{"/workspace/job", "out.py"}},
		"print(open('a'))": {{"python3", "-c", "print(open('a'))", "out"}},
		"":                 {{"python3"}, {"sh"}, {"python3", "-"}},
	} {
		for _, argv := range commands {
			if got := sourceOf(argv); got != want {
				t.Errorf("%q runs %q, want %q", argv, got, want)
			}
		}
	}
}
