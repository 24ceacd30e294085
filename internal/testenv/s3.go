package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/forkpen/forkpen/internal/bucket"
	"github.com/forkpen/forkpen/internal/ident"
)

// S3 is a SeaweedFS that speaks S3 to those who have its one key.
type S3 struct {
	// Client has the key.
	Client *minio.Client

	dir, key, secret string
	flags            []string
	server           *exec.Cmd
}

// StartS3 makes a new store in an empty directory, and returns once it takes objects. It listens on loopback alone.
func StartS3(dir string) (*S3, error) { return StartS3On(dir, "127.0.0.1") }

// StartS3On is StartS3 with the S3 port on another address of the tests' namespace.
func StartS3On(dir, host string) (*S3, error) {
	s := &S3{dir: dir, key: rand.Text(), secret: rand.Text()}
	portFlags := []string{"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"}
	ports, err := freePorts(len(portFlags))
	if err != nil {
		return nil, err
	}
	s.flags = []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-s3", "-s3.ip.bind=" + host, "-s3.config=keys.json", "-s3.iam=false", "-s3.port.iceberg=0",
		"-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
		// Each bucket has volumes of its own, which take room only as they fill.
		"-volume.max=10000", "-master.volumeSizeLimitMB=4096", "-volume.minFreeSpace=64MiB", "-volume.preStopSeconds=0",
		"-master.peers=none", // it would wait for an election
	}
	for i, name := range portFlags {
		s.flags = append(s.flags, "-"+name+"="+ports[i])
	}
	keys := fmt.Sprintf(`{"identities": [{"name": "tests", "actions": ["Admin"], "credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, s.key, s.secret)
	if err := os.WriteFile(filepath.Join(dir, "keys.json"), []byte(keys), 0o600); err != nil {
		return nil, err
	}
	s.Client, err = minio.New(net.JoinHostPort(host, ports[0]), &minio.Options{Creds: credentials.NewStaticV4(s.key, s.secret, ""), Region: "us-east-1", MaxRetries: 1})
	if err != nil {
		return nil, err
	}
	return s, s.Start()
}

// freePorts picks below the range of outgoing connections, so that none takes a port while its server is stopped.
func freePorts(n int) (ports []string, err error) {
	for try := 0; len(ports) < n; try++ {
		port := strconv.Itoa(10_000 + mathrand.IntN(20_000))
		l, err := net.Listen("tcp", ":"+port)
		if err == nil {
			defer l.Close()
			ports = append(ports, port)
		} else if try > 100 {
			return nil, err
		}
	}
	return ports, nil
}

// Start starts the server, also after Stop.
func (s *S3) Start() error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	s.server = exec.Command(Path(".cache", "s3", "bin", "weed"), append([]string{"-logtostderr"}, s.flags...)...)
	s.server.Dir, s.server.Stderr = s.dir, log
	s.server.Env = []string{"HOME=" + s.dir, "TMPDIR=" + s.dir, "WEED_MASTER_VOLUME_GROWTH_COPY_1=1"}
	if err := s.server.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if err = s.probe(ctx); err == nil {
			return nil
		}
	}
	s.Stop()
	text, _ := os.ReadFile(log.Name())
	return fmt.Errorf("the S3 server does not answer: %w\n%s", err, text)
}

// probe stores an object, since buckets are served before there is anywhere to put one.
func (s *S3) probe(ctx context.Context) error {
	const bucket = "ready"
	exists, err := s.Client.BucketExists(ctx, bucket)
	if err == nil && !exists {
		err = s.Client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{})
	}
	if err == nil {
		_, err = s.Client.PutObject(ctx, bucket, "probe", strings.NewReader("probe"), 5, minio.PutObjectOptions{})
	}
	return err
}

// Stop ends the server and its connections. What it has acknowledged is kept.
func (s *S3) Stop() {
	_ = s.server.Process.Signal(syscall.SIGKILL)
	_ = s.server.Wait()
}

// NewBucket returns the URL of an empty bucket: s3://BUCKET?endpoint=http://HOST:PORT.
func (s *S3) NewBucket() (string, error) {
	name := "test-" + ident.New()
	return "s3://" + name + "?endpoint=" + s.Client.EndpointURL().String(), s.Client.MakeBucket(context.Background(), name, minio.MakeBucketOptions{})
}

// Env returns the key, as NAME=VALUE.
func (s *S3) Env() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + s.key, "AWS_SECRET_ACCESS_KEY=" + s.secret}
}

// MainWithS3 is Main for tests that share a server, whose key is in their environment.
func MainWithS3(server **S3, run func() int) {
	Main(func() int {
		dir, err := os.MkdirTemp("", "forkpen-s3-")
		if err == nil {
			defer os.RemoveAll(dir)
			*server, err = StartS3(dir)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		defer (*server).Stop()
		for _, variable := range (*server).Env() {
			name, value, _ := strings.Cut(variable, "=")
			_ = os.Setenv(name, value) // they are valid
		}
		return run()
	})
}

// OpenBucket returns an empty one, for a test under MainWithS3.
func (s *S3) OpenBucket(t testing.TB) *bucket.Bucket {
	t.Helper()
	location, err := s.NewBucket()
	if err != nil {
		t.Fatal(err)
	}
	b, err := bucket.Open(strings.Replace(location, "?", "/some/prefix?", 1))
	if err != nil {
		t.Fatal(err)
	}
	return b
}
