package image

import (
	"errors"
	"os"
)

// WriteEmpty makes an image that has no files, which is enough for a guest's agent to answer.
func WriteEmpty(path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(NewWriter(f, Limits{}).Close(), f.Close())
}
