package pool

import (
	"slices"
	"testing"
	"time"
)

func TestDivide(t *testing.T) {
	for _, test := range []struct {
		size         int
		wanted, want []int
	}{
		{8, []int{1, 2}, []int{1, 2}},
		{8, []int{8, 1, 8}, []int{4, 1, 3}},
		{2, []int{8, 1, 1}, []int{1, 1, 0}},
		{2, []int{0, 8}, []int{0, 2}},
	} {
		var stocks []*stock
		for _, wanted := range test.wanted {
			stocks = append(stocks, &stock{wanted: wanted})
		}
		if got := divide(test.size, stocks); !slices.Equal(got, test.want) {
			t.Errorf("%d among %v gives %v, want %v", test.size, test.wanted, got, test.want)
		}
	}
}

func TestAStockFollowsDemand(t *testing.T) {
	var s stock
	var history []int
	// Each interval has a burst of sandboxes, and time enough to refill.
	for _, burst := range []int{20, 8, 3, 3, 3, 3, 0, 0, 0, 2} {
		for range burst {
			hit := len(s.spares) > 0
			if hit {
				s.remove(s.spares[0])
			}
			s.noteDemand(hit, 8, time.Time{})
		}
		for len(s.spares) < s.wanted {
			s.spares = append(s.spares, new(Spare))
		}
		s.review()
		s.spares, history = s.spares[:s.wanted], append(history, s.wanted)
	}
	if want := []int{8, 8, 5, 4, 3, 3, 1, 1, 1, 2}; !slices.Equal(history, want) {
		t.Errorf("it wanted %v, want %v", history, want)
	}
}
