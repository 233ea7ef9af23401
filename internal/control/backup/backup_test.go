//go:build linux

package backup

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/datadir"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newSource returns a data directory whose database is open, and the files of its artifacts.
func newSource(t *testing.T, contents ...string) (source Source, files []string) {
	data, err := datadir.Open(t.TempDir())
	must(t, err)
	catalog, err := images.Open(data.Catalog())
	must(t, err)
	db, err := store.OpenSQLite(t.Context(), data.Database())
	must(t, err)
	t.Cleanup(func() { db.Close() })
	for _, content := range contents {
		record := store.Artifact{Stored: true}
		record.Tenant, record.ID, record.SizeBytes, record.SHA256 = "acme", uuid.Must(uuid.NewV7()).String(), int64(len(content)), fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
		must(t, db.SaveArtifact(t.Context(), record))
		key, err := artifact.Key(record.Tenant, record.ID)
		must(t, err)
		files = append(files, filepath.Join(data.Artifacts(), key))
		must(t, os.MkdirAll(filepath.Dir(files[len(files)-1]), 0o700))
		must(t, os.WriteFile(files[len(files)-1], []byte(content), 0o600))
	}
	return Source{Data: data, Catalog: catalog, Records: true, Artifacts: data.Artifacts()}, files
}

func wantRefused(t *testing.T, archive []byte, reason string) {
	t.Helper()
	top := t.TempDir()
	err := Restore(t.Context(), bytes.NewReader(archive), filepath.Join(top, "data"), "")
	if err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("got %v, want %q", err, reason)
	}
	if left, _ := filepath.Glob(top + "/*/*"); len(left) > 0 {
		t.Errorf("it left %q", left)
	}
}

func TestAnArtifactThatIsDeletedMeanwhileIsNotListed(t *testing.T) {
	source, files := newSource(t, "stays", "goes")
	must(t, os.Remove(files[1]))
	var archive bytes.Buffer
	contents, err := Write(t.Context(), &archive, source)
	must(t, err)
	restored := datadir.Dir(t.TempDir())
	must(t, Restore(t.Context(), &archive, string(restored), ""))
	db, err := store.OpenSQLite(t.Context(), restored.Database())
	must(t, err)
	defer db.Close()
	if records, err := db.StoredArtifacts(t.Context(), store.Artifact{}); err != nil || contents.Artifacts != 1 || contents.Missing != 1 || len(records) != 1 || records[0].ID != filepath.Base(files[0]) {
		t.Errorf("%+v has %+v, %v", contents, records, err)
	}
}

func TestDepthIsBounded(t *testing.T) {
	source, _ := newSource(t)
	deepest := "volumes/node/volume/workspace" + strings.Repeat("/d", MaxDepth)
	must(t, os.MkdirAll(filepath.Join(string(source.Data), deepest, "beyond", "further"), 0o700))
	var archive bytes.Buffer
	contents, err := Write(t.Context(), &archive, source)
	must(t, err)
	restored := t.TempDir()
	must(t, Restore(t.Context(), &archive, restored, ""))
	if entries, err := os.ReadDir(filepath.Join(restored, deepest)); err != nil || len(entries) > 0 || contents.TooDeep != 1 {
		t.Errorf("%+v has %v, %v", contents, entries, err)
	}
}

func TestWhatAKilledBackupLeftIsRemoved(t *testing.T) {
	source, _ := newSource(t)
	scratch := filepath.Join(string(source.Data), "backup-scratch")
	must(t, os.Mkdir(scratch, 0o700))
	must(t, os.WriteFile(filepath.Join(scratch, databaseEntry), []byte("half"), 0o600))
	_, err := Write(t.Context(), io.Discard, source)
	must(t, err)
	if _, err := os.Stat(scratch); !os.IsNotExist(err) {
		t.Errorf("got %v", err)
	}
}

func TestABackupThatFailsCannotBeRestored(t *testing.T) {
	for reason, spoil := range map[string]func(*Source, string){
		"is damaged on the disk": func(_ *Source, file string) { must(t, os.WriteFile(file, []byte("rotted"), 0o600)) },
		"are not in":             func(source *Source, _ string) { source.Artifacts = t.TempDir() },
	} {
		source, files := newSource(t, "intact")
		spoil(&source, files[0])
		var archive bytes.Buffer
		if _, err := Write(t.Context(), &archive, source); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
		wantRefused(t, archive.Bytes(), "cut short")
	}
}

func TestDamageIsFound(t *testing.T) {
	source, _ := newSource(t, "content")
	var whole bytes.Buffer
	_, err := Write(t.Context(), &whole, source)
	must(t, err)
	for _, place := range []int{0, whole.Len() / 2, whole.Len() - 1} {
		wantRefused(t, whole.Bytes()[:place], "backup")
		flipped := bytes.Clone(whole.Bytes())
		flipped[place] ^= 1
		wantRefused(t, flipped, "backup")
	}
}

// tarOf has the entries between a first with a version, and the last. A file's content is its Linkname.
func tarOf(t testing.TB, version string, entries ...tar.Header) []byte {
	var plain bytes.Buffer
	archive := tar.NewWriter(&plain)
	for _, header := range append(append([]tar.Header{{Name: formatEntry, Linkname: version}}, entries...), tar.Header{Name: endEntry}) {
		content := ""
		if header.Mode = 0o700; header.Typeflag == 0 {
			content, header.Linkname, header.Size = header.Linkname, "", int64(len(header.Linkname))
		}
		must(t, archive.WriteHeader(&header))
		_, err := io.WriteString(archive, content)
		must(t, err)
	}
	must(t, archive.Close())
	return plain.Bytes()
}

func compressed(plain []byte) []byte {
	encoder, _ := zstd.NewWriter(nil)
	return encoder.EncodeAll(plain, nil)
}

func TestWhatNoBackupHoldsIsRefused(t *testing.T) {
	wantRefused(t, compressed(tarOf(t, "2")), "upgrade Glovebox")
	wantRefused(t, compressed(tarOf(t, "1", tar.Header{Name: versionEntry, Linkname: "99"})), "upgrade Glovebox")
	for _, entry := range []tar.Header{
		{Name: "../out"},
		{Name: "/out"},
		{Name: "catalog/../../out"},
		{Name: "nodes/x"},
		{Name: databaseEntry, Typeflag: tar.TypeSymlink, Linkname: "/etc/passwd"},
		{Name: "volumes/node/volume/workspace", Typeflag: tar.TypeSymlink, Linkname: "/"},
		{Name: "volumes/node/volume/workspace/db", Typeflag: tar.TypeLink, Linkname: databaseEntry},
		{Name: "volumes/node/volume/workspace/disk", Typeflag: tar.TypeBlock},
		{Name: "volumes/node/volume", PAXRecords: map[string]string{offsetRecord: "-1"}},
	} {
		wantRefused(t, compressed(tarOf(t, "1", entry)), "damaged")
	}
	const link = "volumes/node/volume/workspace/link"
	for _, target := range []string{t.TempDir(), "../../../.."} {
		wantRefused(t, compressed(tarOf(t, "1", tar.Header{Name: link, Typeflag: tar.TypeSymlink, Linkname: target}, tar.Header{Name: link + "/out"})), "link")
	}
}

func FuzzRestoreStaysInside(f *testing.F) {
	f.Add(tarOf(f, "1", tar.Header{Name: "volumes/n/v/workspace/l", Typeflag: tar.TypeSymlink, Linkname: "../../../../../.."}, tar.Header{Name: "volumes/n/v/workspace/l/x", Linkname: "x"}))
	f.Add(tarOf(f, "1", tar.Header{Name: "volumes/n/v", Linkname: "x", PAXRecords: map[string]string{offsetRecord: "4096", sizeRecord: "8192"}}))
	f.Fuzz(func(t *testing.T, plain []byte) {
		top := t.TempDir()
		_ = Restore(t.Context(), bytes.NewReader(compressed(plain)), filepath.Join(top, "data"), "")
		if entries, err := os.ReadDir(top); err != nil || len(entries) != 1 {
			t.Errorf("beside the data directory are %v, %v", entries, err)
		}
	})
}
