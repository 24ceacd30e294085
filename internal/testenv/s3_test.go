package testenv

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/url"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

func TestMain(m *testing.M) { Main(m.Run) }

func TestS3KeepsObjectsForThoseWithItsKey(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s, err := StartS3(t.TempDir())
	must(err)
	defer s.Stop()

	objects := map[string][]byte{}
	for size := 20 << 20; size > 0; size /= 2 { // the first goes in parts
		address, err := s.NewBucket()
		must(err)
		bucket, err := url.Parse(address)
		must(err)
		data := make([]byte, size)
		_, _ = rand.Read(data)
		_, err = s.Client.PutObject(t.Context(), bucket.Host, "object", bytes.NewReader(data), int64(size), minio.PutObjectOptions{})
		must(err)
		objects[bucket.Host] = data
	}
	s.Stop()
	if _, err := s.NewBucket(); err == nil {
		t.Error("a stopped server made a bucket")
	}
	must(s.Start())

	for bucket, want := range objects {
		object, err := s.Client.GetObject(t.Context(), bucket, "object", minio.GetObjectOptions{})
		must(err)
		if got, err := io.ReadAll(object); err != nil || !bytes.Equal(got, want) {
			t.Errorf("read %d bytes of %d: %v", len(got), len(want), err)
		}
	}
	for code, key := range map[string]*credentials.Credentials{
		"AccessDenied": credentials.NewStaticV4("", "", ""), "SignatureDoesNotMatch": credentials.NewStaticV4(s.key, "wrong", ""),
	} {
		stranger, err := minio.New(s.Client.EndpointURL().Host, &minio.Options{Creds: key, Region: "us-east-1"})
		must(err)
		if _, err := stranger.PutObject(t.Context(), "ready", "object", bytes.NewReader([]byte{1}), 1, minio.PutObjectOptions{}); minio.ToErrorResponse(err).Code != code {
			t.Errorf("want %s, have %v", code, err)
		}
	}
}
