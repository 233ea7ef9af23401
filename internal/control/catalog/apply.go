package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/yamlfile"
)

// What one file may hold.
const (
	MaxFileBytes sandbox.Bytes = 1 << 20
	MaxDocuments               = 200
)

const maxFileNameBytes = 1024

// The kinds of document.
const (
	classKind         = "Class"
	policyKind        = "Policy"
	configurationKind = "Configuration"
)

// File is YAML documents, each of them a class, a policy or a configuration.
type File struct {
	// Name is only for errors to begin with.
	Name string
	Text []byte
}

// Applied says what came of one document.
type Applied struct {
	Kind     string  `json:"kind" doc:"Class, Policy or Configuration."`
	Name     string  `json:"name"`
	Revision int64   `json:"revision,omitzero" doc:"A configuration has none."`
	Outcome  Outcome `json:"outcome" doc:"created, updated (a further revision, for a class or a policy) or unchanged."`
}

var errDryRun = errors.New("this is a dry run")

// Apply stores all of a file or none of it, and answers in the file's order. A
// mistake's message begins "NAME:LINE: ". A dry run does the same, and keeps nothing.
func (c *Catalog) Apply(ctx context.Context, caller auth.Principal, file File, dryRun bool) ([]Applied, error) {
	if err := caller.Require(auth.CatalogWrite); err != nil {
		return nil, err
	}
	documents, err := readFile(file)
	if err != nil {
		return nil, publicMistake(err)
	}
	results := make([]Applied, len(documents))
	err = c.update(ctx, caller, func(tx *change) (err error) {
		// Configurations go second, so that one may stand above what it names.
		for _, configurations := range []bool{false, true} {
			for i, d := range documents {
				if (d.kind == configurationKind) != configurations {
					continue
				}
				if results[i], err = d.apply(ctx, tx); err != nil {
					return d.blame(err)
				}
			}
		}
		if dryRun {
			return errDryRun
		}
		return nil
	})
	if err != nil && !errors.Is(err, errDryRun) {
		return nil, publicMistake(err)
	}
	return results, nil
}

// document is one of a file's, which holds the spec of its kind.
type document struct {
	kind, name    string
	origins       yamlfile.Origins
	class         ClassSpec
	policy        PolicySpec
	configuration ConfigurationSpec
}

func readFile(file File) ([]document, error) {
	if err := fault.CheckText("file", file.Name, maxFileNameBytes); err != nil {
		return nil, err
	}
	if len(file.Text) > int(MaxFileBytes) {
		return nil, fault.TooLarge.Errorf("%s is over %s; split it", file.Name, MaxFileBytes)
	}
	sources, err := yamlfile.Parse(file.Name, file.Text)
	switch {
	case err != nil:
		return nil, err
	case len(sources) == 0:
		return nil, &yamlfile.Error{Origin: file.Name + ":1", Err: errors.New("the file holds no document; begin one with a line like `kind: Class`")}
	case len(sources) > MaxDocuments:
		return nil, &yamlfile.Error{Origin: sources[MaxDocuments].Origin(), Err: fmt.Errorf("the file has over %d documents; split it", MaxDocuments)}
	}
	documents := make([]document, len(sources))
	for i, source := range sources {
		d := &documents[i]
		if err := d.read(source); err != nil {
			return nil, err
		}
		for _, earlier := range documents[:i] {
			if earlier.kind == d.kind && earlier.name == d.name {
				return nil, d.blame(fault.Field("name", "is %q, and so is that of the %s at %s; keep one of them", d.name, d.kind, earlier.origins[""]))
			}
		}
	}
	return documents, nil
}

func (d *document) read(source yamlfile.Document) (err error) {
	if d.kind, err = source.Choice("kind", classKind, policyKind, configurationKind); err != nil {
		return err
	}
	nameField := "name"
	switch d.kind {
	case classKind:
		d.origins, err = source.Decode(&d.class)
		d.name = d.class.Name
	case policyKind:
		d.origins, err = source.Decode(&d.policy)
		d.name = d.policy.Name
	default:
		d.origins, err = source.Decode(&d.configuration)
		if d.name = d.configuration.id(); d.configuration.ID != "" {
			nameField = "id"
		}
	}
	if err != nil {
		return err
	}
	return d.blame(checkName(nameField, d.name))
}

func (d *document) apply(ctx context.Context, tx *change) (result Applied, err error) {
	var revision store.Revision
	switch d.kind {
	case classKind:
		revision, result.Outcome, err = tx.catalog.Classes().publish(ctx, tx, d.class)
	case policyKind:
		revision, result.Outcome, err = tx.catalog.Policies().publish(ctx, tx, d.policy)
	default:
		result.Outcome, err = tx.converge(ctx, d.configuration)
	}
	result.Kind, result.Name, result.Revision = d.kind, d.name, revision.Number
	return result, err
}

// blame gives an error that is the author's the line of its field, or else of the document.
func (d *document) blame(err error) error {
	mistake, ok := errors.AsType[*fault.Error](err)
	if !ok || mistake.Code != fault.Invalid && mistake.Code != fault.QuotaExceeded {
		return err
	}
	field, _ := mistake.Details["field"].(string)
	if placed, ok := errors.AsType[*yamlfile.Error](d.origins.Blame(field, err)); ok {
		return placed
	}
	return &yamlfile.Error{Origin: d.origins[""], Err: err}
}

// publicMistake puts an error that has a line as a caller may see it.
func publicMistake(err error) error {
	placed, ok := errors.AsType[*yamlfile.Error](err)
	if !ok {
		return err
	}
	public := &fault.Error{Code: fault.Invalid, Message: placed.Error()}
	if mistake, ok := errors.AsType[*fault.Error](placed.Err); ok {
		public.Code, public.Details = mistake.Code, mistake.Details
	}
	return public.With("line", placed.Line())
}
