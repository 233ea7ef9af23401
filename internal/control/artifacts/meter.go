package artifacts

import (
	"context"
	"io"

	"github.com/glovebox-sh/glovebox/internal/artifact"
)

// Content of unknown length is charged for ahead, in steps that double between these.
const (
	firstStep   = 64 << 10
	largestStep = 32 << 20
)

// meter is content on its way to the store. It lets no byte by that the tenant
// has not been charged for, and no end unless the hold is still good.
type meter struct {
	ctx     context.Context
	hold    *hold
	content io.Reader

	count, charged, limit int64
	// failure is an error that is not the store's.
	failure error
}

func (m *meter) Read(data []byte) (int, error) {
	if m.failure != nil {
		return 0, m.failure
	}
	count, err := m.content.Read(data)
	switch m.count += int64(count); {
	case err != nil && err != io.EOF:
		m.failure = err
	case m.count > m.limit:
		m.failure = artifact.ErrTooLarge
	case m.count > m.charged:
		m.failure = m.hold.take(m.ctx, m.chargeAhead)
	case err != nil:
		// The store commits next, and this process may have been frozen while another took over.
		m.failure = m.hold.renew(m.ctx)
	}
	if m.failure != nil {
		return 0, m.failure
	}
	return count, err
}

func (m *meter) chargeAhead(c *change) error {
	if err := m.hold.check(c); err != nil {
		return err
	}
	step := min(max(m.count, firstStep), largestStep)
	err := m.hold.service.charge(m.ctx, c, m.count, min(m.count+step, m.limit))
	m.charged = c.ChargedBytes
	return err
}
