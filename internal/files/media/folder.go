package media

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// A Folder gives the files below one directory. os.Root keeps `..` and links from leading out of it.
// Add must not be called at the same time as any other method.
type Folder struct {
	root *os.Root
	// byPath has the files that have been added, and pathOf one path for each content.
	byPath map[string]File
	pathOf map[string]string
	// names has, for each directory that was searched, its entries by their folded name.
	names map[string]map[string][]string
}

// OpenFolder opens a directory. Close it afterwards.
func OpenFolder(dir string) (*Folder, error) {
	root, err := os.OpenRoot(dir)
	return &Folder{root, map[string]File{}, map[string]string{}, map[string]map[string][]string{}}, err
}

// Close closes the directory.
func (f *Folder) Close() error { return f.root.Close() }

// Add reads the file that a person has named, and returns its SHA-256.
func (f *Folder) Add(typed string) (string, error) {
	name, err := f.find(typed)
	file, known := f.byPath[name]
	if err == nil && !known {
		file, err = f.examine(name)
	}
	if withPath, is := errors.AsType[*fs.PathError](err); is {
		err = fmt.Errorf("cannot be read below %s: %w", f.root.Name(), withPath.Err)
	}
	if err != nil {
		return "", fmt.Errorf("the file %.200q: %w", typed, err)
	}
	f.byPath[name], f.pathOf[file.SHA256] = file, name
	return file.SHA256, nil
}

func (f *Folder) examine(name string) (File, error) {
	info, err := f.root.Stat(name)
	if err != nil {
		return File{}, err
	} else if !info.Mode().IsRegular() { // opening a pipe would wait for ever
		return File{}, errors.New("is not a plain file")
	}
	content, err := f.root.Open(name)
	if err != nil {
		return File{}, err
	}
	defer content.Close()
	return Examine(content, info.Size())
}

// Path returns the path of an added file that has this SHA-256, or the empty string.
func (f *Folder) Path(sum string) string { return f.pathOf[sum] }

// Open opens an added file, and says what it held when it was added.
func (f *Folder) Open(name string) (*os.File, File, error) {
	content, err := f.root.Open(name)
	return content, f.byPath[name], err
}

var absolute = regexp.MustCompile(`^(/|~/|[A-Za-z]:|file:)`)

// find turns a path as it was typed into one that exists. As on Windows and macOS, a backslash separates too,
// and neither the letters' case nor the form of an accent matters.
func (f *Folder) find(typed string) (found string, _ error) {
	name := path.Clean(strings.ReplaceAll(strings.Trim(typed, `"`), `\`, "/"))
	if absolute.MatchString(name) || !fs.ValidPath(name) {
		return "", fmt.Errorf("must be a path below %s, written from there, as photos/kite.jpg", f.root.Name())
	}
	if _, err := f.root.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		return name, nil
	}
	found = "."
	for part := range strings.SplitSeq(name, "/") {
		switch names := f.namesIn(found)[fold(part)]; {
		case slices.Contains(names, part):
			found = path.Join(found, part)
		case len(names) == 1:
			found = path.Join(found, names[0])
		case len(names) == 0:
			return "", fmt.Errorf("is not in %s", f.root.Name())
		default:
			return "", fmt.Errorf("could be any of %q; write it exactly", names)
		}
	}
	return found, nil
}

func (f *Folder) namesIn(dir string) map[string][]string {
	if f.names[dir] == nil {
		f.names[dir] = map[string][]string{}
		entries, _ := fs.ReadDir(f.root.FS(), dir) // what cannot be listed has nothing to find
		for _, entry := range entries {
			f.names[dir][fold(entry.Name())] = append(f.names[dir][fold(entry.Name())], entry.Name())
		}
	}
	return f.names[dir]
}

func fold(name string) string { return strings.ToLower(norm.NFC.String(name)) }
