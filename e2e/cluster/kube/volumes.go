package kube

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/forkpen/forkpen/internal/ident"
	"github.com/forkpen/forkpen/internal/testenv"
)

// spareVolumes is how many volumes each new namespace adds to those that any claim may take.
const spareVolumes = 6

const storageClass = `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/no-provisioner
`

// volume makes a directory, and the manifest of a volume that is that. Its size is only said.
func (n *Namespace) volume(claimRef string) (manifest, dir string) {
	n.t.Helper()
	name := "volume-" + ident.New()[:8]
	dir = filepath.Join(volumeDir, name)
	must(n.t, os.MkdirAll(dir, 0o755))
	return fmt.Sprintf(`---
apiVersion: v1
kind: PersistentVolume
metadata: {name: %s}
spec:
  storageClassName: local
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteOnce]
  claimRef: %s
  local: {path: %s}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}
`, name, claimRef, dir), dir
}

// NewVolume returns the directory of an empty volume, which the claim of this name will get once it is made.
func (n *Namespace) NewVolume(claim string) string {
	n.t.Helper()
	manifest, dir := n.volume("{namespace: " + n.Name + ", name: " + claim + "}")
	n.Apply(manifest)
	return dir
}

// Volume returns the directory of a claim that is bound.
func (n *Namespace) Volume(claim string) string {
	n.t.Helper()
	n.Wait("persistentvolumeclaim/"+claim, "jsonpath={.status.phase}=Bound")
	return filepath.Join(volumeDir, n.Get("persistentvolumeclaim/"+claim, "{.spec.volumeName}"))
}

// NewHome is NewVolume with a home in it, whose SQLite database has the built-in templates. Only base has its image.
func (n *Namespace) NewHome(claim string) string {
	n.t.Helper()
	dir := n.NewVolume(claim)
	base, err := testenv.Image("base")
	must(n.t, err)
	blobs := filepath.Join(dir, "blobs", "sha256")
	must(n.t, os.MkdirAll(blobs, 0o700))
	must(n.t, testenv.CopyFile(base, filepath.Join(blobs, filepath.Base(base)), 0o444))
	must(n.t, testenv.CopyFile(filepath.Join(testenv.Seed(), "forkpen.db"), filepath.Join(dir, "forkpen.db"), 0o600))
	return dir
}
