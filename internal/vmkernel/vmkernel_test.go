package vmkernel

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// bzImage has only the header of one. `make test-vm` boots a real one.
func bzImage(release string) string {
	kernel := make([]byte, 0x1000)
	copy(kernel[0x202:], "HdrS")
	copy(kernel[0x20e:], "\x00\x01")
	copy(kernel[0x300:], release+" (")
	return string(kernel)
}

func gzipped(t *testing.T, plain []byte) string {
	var data bytes.Buffer
	packed := gzip.NewWriter(&data)
	if _, err := packed.Write(plain); errors.Join(err, packed.Close()) != nil {
		t.Fatal("cannot pack")
	}
	return data.String()
}

func deb(t *testing.T, namesAndTexts ...string) string {
	var plain bytes.Buffer
	files := tar.NewWriter(&plain)
	for i := 0; i < len(namesAndTexts); i += 2 {
		text := namesAndTexts[i+1]
		if err := files.WriteHeader(&tar.Header{Name: namesAndTexts[i], Size: int64(len(text))}); err != nil {
			t.Fatal(err)
		}
		_, _ = files.Write([]byte(text))
	}
	if err := files.Close(); err != nil {
		t.Fatal(err)
	}
	data := gzipped(t, plain.Bytes())
	return fmt.Sprintf("%s%-48s%-10d`\nodd\n%-48s%-10d`\n%s", debMagic, "debian-binary", 3, "data.tar.gz", len(data), data)
}

func TestInstall(t *testing.T) {
	const builtin = "kernel/a/virtio_mmio.ko\nkernel/virtio-blk.ko\nerofs.ko\nvirtio_net.ko\next4.ko\n"
	top := t.TempDir()
	dir, source := filepath.Join(top, "kernel"), filepath.Join(t.TempDir(), "source")
	install := func(text, modules string) (Label, error) {
		if err := os.WriteFile(source, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return Install(dir, source, modules)
	}
	whole := deb(t, "./boot/vmlinuz-2", bzImage("6.2"), "./usr/lib/modules/6.2/modules.builtin", builtin+"overlay.ko\n", "./usr/lib/modules/6.2/kernel/sound/x.ko", "not read")
	first, firstErr := install(bzImage("6.1"), "")
	second, err := install(whole, "")
	if err = errors.Join(err, firstErr); err != nil || first.Release != "6.1" || second.Release != "6.2" || first.ID == second.ID {
		t.Fatalf("installed %+v and %+v, %v", first, second, err)
	}

	// Early archives are plain, and the main one is packed.
	var early, main Initramfs
	early.File("/usr/lib/modules/6.3/modules.builtin", 0o644, []byte(builtin))
	early.File("/usr/lib/modules/6.0/kernel/fs/erofs.ko", 0o644, []byte("another kernel's"))
	main.Console()
	main.File("/lib/modules/6.3/modules.builtin", 0o644, []byte("overlay.ko"))
	plain, packed := string(early.Finish())+"\x00\x00\x00\x00", gzipped(t, main.Finish())
	initramfs := func(text string) string {
		path := filepath.Join(t.TempDir(), "initrd.img")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	if second, err = install(bzImage("6.3"), initramfs(plain+packed)); err != nil || second.Release != "6.3" {
		t.Fatalf("with an initramfs, installed %+v, %v", second, err)
	}

	for want, c := range map[string]struct{ text, modules string }{
		"neither a Debian package": {text: "text"},
		"nor a Linux kernel":       {text: bzImage("\x1b[2J")},
		"cut short":                {text: whole[:len(whole)-20]},
		"is cut short; copy":       {text: bzImage("6.3")[:0x1f4] + "\xff\xff" + bzImage("6.3")[0x1f6:]},
		"only depends on it":       {text: deb(t, "./usr/share/doc/copyright", "")},
		"has no overlay":           {text: deb(t, "./boot/vmlinuz", bzImage("6.3"), "./lib/modules/6.3/modules.builtin", builtin)},
		"module erofs is damaged":  {text: deb(t, "./boot/vmlinuz", bzImage("6.3"), "./lib/modules/6.3/kernel/fs/erofs.ko", "junk")},
		"6.3 has no overlay":       {bzImage("6.3"), initramfs(plain)},
		"own initramfs":            {bzImage("6.4"), initramfs(plain + packed)},
		"(it is cut short)":        {bzImage("6.3"), initramfs(plain[:160])},
		"(a header is damaged)":    {bzImage("6.3"), initramfs(plain[:50])},
		"(unexpected EOF)":         {bzImage("6.3"), initramfs(plain + packed[:len(packed)-9])},
		"no cpio archive":          {bzImage("6.3"), initramfs("text")},
		"leave --modules out":      {whole, top},
		"/lib/modules/6.3":         {bzImage("6.3"), t.TempDir()},
	} {
		if _, err := install(c.text, c.modules); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	entries, _ := os.ReadDir(top)
	if now, err := Read(dir); err != nil || now != second || len(entries) != 1 {
		t.Errorf("after the failures it has %+v, %v, among %v", now, err, entries)
	}
}
