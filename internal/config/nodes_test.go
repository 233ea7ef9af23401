package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func loadNodeSettings(t *testing.T, text string) (*Settings, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "s.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestMistakesAboutNodesNameTheirLine(t *testing.T) {
	const first = "nodes:\n- {id: a, url: 'https://a:1', credential_file: c}\n"
	second := func(id, url string) string {
		return first + "- credential_file: c\n  id: '" + id + "'\n  url: '" + url + "'\n"
	}
	for text, want := range map[string]string{
		second("a", "https://b"):                     `:4: nodes[1].id is "a", and so is that of nodes[0]`,
		second("..", "https://b"):                    `:4: nodes[1].id is ".."`,
		second("b/c", "https://b"):                   `:4: nodes[1].id is "b/c"`,
		second("B", "https://b"):                     `:4: nodes[1].id is "B"`,
		second("-b", "https://b"):                    `:4: nodes[1].id is "-b"`,
		second(strings.Repeat("b", 64), "https://b"): `:4: nodes[1].id is "bbb`,
		second("b", "https://a:1"):                   ":5: nodes[1].url is that of nodes[0]",
		second("b", "http://127.0.0.1"):              ":5: nodes[1].url is not https",
		second("b", "b:7071"):                        ":5: nodes[1].url is not a plain URL",
		second("b", "https://b:70000"):               ":5: nodes[1].url is not a plain URL",
		second("b", "https://u:hunter2@b"):           ":5: nodes[1].url is not a plain URL",
		second("b", "https://b?"):                    ":5: nodes[1].url is not a plain URL",
		second("b", "https://b") + "  pool: a b\n":   `:6: nodes[1].pool is "a b"`,
		first + "- {url: 'https://b'}":               ":3: nodes[1].id is not set",
		first + "- {id: b}":                          ":3: nodes[1].url is not set",
		first + "- {id: b, url: 'https://b'}":        ":3: nodes[1].credential_file is not set",

		"node:\n  id: ../a":                               `:2: node.id is "../a"`,
		"node:\n  listen: nowhere":                        `:2: node.listen is "nowhere"`,
		"node:\n  tls: {key_file: k}":                     ":2: node.tls has only one",
		"node:\n  control_url: http://control":            ":2: node.control_url is not https",
		"node:\n  control_url: http://127.0.0.1.example/": ":2: node.control_url is not https",
		"node:\n  reaper_interval: 61s":                   ":2: node.reaper_interval is 61s",
	} {
		if _, err := loadNodeSettings(t, text); err == nil || !strings.Contains(err.Error(), "s.yaml"+want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestANodeWithoutAPoolIsInTheDefault(t *testing.T) {
	s, err := loadNodeSettings(t, "nodes:\n- {id: a, url: 'https://a', credential_file: c}\n- {id: b, url: 'https://b', credential_file: c, pool: big}")
	if err != nil || s.Nodes[0].Pool != DefaultPool || s.Nodes[1].Pool != "big" {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestAServiceNeedsAllOfItsSettings(t *testing.T) {
	lines := []string{"id: a", "listen: ':0'", "tls: {certificate_file: c, key_file: k}", "credential_file: c", "control_url: http://localhost:7070"}
	load := func(lines []string) *Settings {
		s, err := loadNodeSettings(t, "node:\n  reaper_interval: 1s\n  "+strings.Join(lines, "\n  "))
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	for i, line := range lines {
		name, _, _ := strings.Cut(line, ":")
		if err := load(slices.Concat(lines[:i], lines[i+1:])).CheckNodeService(); err == nil || !strings.Contains(err.Error(), "node."+name+" is not set") {
			t.Errorf("without %s: %v", name, err)
		}
	}
	s := load(lines)
	if err, forNode := s.CheckNodeService(), s.ForNode(""); err != nil || forNode.NodeID != "" || time.Duration(forNode.ReaperInterval) != time.Second {
		t.Errorf("got %+v, %v", forNode, err)
	}
}
