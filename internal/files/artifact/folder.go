package artifact

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gocloud.dev/blob/fileblob"
	"golang.org/x/text/unicode/norm"

	"github.com/sumeq/sumeq/request"
)

// open makes and opens the folder, unless the store is open.
func (c *Copier) open() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bucket != nil {
		return nil
	}
	// A file is written under a temporary name in the same folder, and then renamed.
	bucket, err := fileblob.OpenBucket(c.dir, &fileblob.Options{CreateDir: true, NoTempDir: true, Metadata: fileblob.MetadataDontWrite})
	if err == nil && ignoresCase(c.dir) {
		var entries []os.DirEntry
		entries, err = os.ReadDir(c.dir)
		c.taken = map[string]string{}
		for _, e := range entries {
			c.taken[folded(e.Name())] = e.Name()
		}
	}
	if err == nil {
		c.bucket = bucket
	}
	return err
}

// ignoresCase reports whether A.png and a.png are one file in a folder, as on macOS and Windows.
func ignoresCase(dir string) bool {
	probe, err := os.CreateTemp(dir, ".probe")
	if err != nil {
		return false
	}
	defer os.Remove(probe.Name())
	_ = probe.Close()
	_, err = os.Stat(filepath.Join(dir, strings.ToUpper(filepath.Base(probe.Name()))))
	return err == nil
}

func folded(name string) string { return strings.ToLower(norm.NFC.String(name)) }

// namesFor names a record's artifacts. In a folder that ignores case, a name gets a hash
// if it differs only in case from one that is there, or that another process may write.
func (c *Copier) namesFor(r request.Record) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	plain := names(r, false)
	if c.taken == nil {
		return plain
	}
	if !c.alone || slices.ContainsFunc(plain, func(name string) bool { return cmp.Or(c.taken[folded(name)], name) != name }) {
		return names(r, true)
	}
	for _, name := range plain {
		c.taken[folded(name)] = name
	}
	return plain
}

// CheckFolder proves that a folder takes a file. It makes the folder if need be.
func CheckFolder(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil { // as fileblob makes it, less the umask
		return err
	}
	probe, err := os.CreateTemp(dir, ".sumeq-check")
	if err != nil {
		return err
	}
	_, err = probe.WriteString("ok\n")
	return cmp.Or(err, probe.Close(), os.Remove(probe.Name()))
}
