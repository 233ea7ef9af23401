package mcpclient

import (
	"strings"
	"testing"
)

func TestInstall(t *testing.T) {
	output, err := node(t, "--input-type=module", "--eval", `import { Client } from "@modelcontextprotocol/sdk/client/index.js"; console.log(process.version, Client.name)`).CombinedOutput()
	if text := string(output); err != nil || !strings.HasPrefix(text, "v22.") || !strings.HasSuffix(text, " Client\n") {
		t.Fatalf("%v: %s", err, output)
	}
}
