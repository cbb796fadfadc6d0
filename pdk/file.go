package pdk

import (
	"time"

	"github.com/wfmcp/wfmcp/pdk/internal/abi"
)

type fileRequest struct {
	Op     string `json:"op"`
	Path   string `json:"path"`
	To     string `json:"to,omitempty"`
	Offset int64  `json:"offset,omitempty"`
	Length int64  `json:"length,omitempty"`
}

func (r fileRequest) do(data []byte, result any) error {
	_, err := abi.Call(abi.File, r, abi.NewBlock(data), result)
	return err
}

// A FileInfo describes a file or folder.
type FileInfo struct {
	Name     string    `json:"name"`
	Size     int64     `json:"size"`
	Dir      bool      `json:"dir"`
	Modified time.Time `json:"modified"`
}

// ReadFile returns a file of at most 16 MiB. Like the other file functions, it
// takes a path of the host's, within a granted folder. Package os sees no files.
func ReadFile(path string) ([]byte, error) { return ReadFileAt(path, 0, 0) }

// ReadFileAt returns up to length bytes from offset on, or with length 0 all the rest.
func ReadFileAt(path string, offset, length int64) ([]byte, error) {
	return abi.Call(abi.File, fileRequest{Op: "read", Path: path, Offset: offset, Length: length}, 0, nil)
}

// WriteFile makes or replaces a file, and makes the folders that lead to it.
func WriteFile(path string, data []byte) error {
	return fileRequest{Op: "write", Path: path}.do(data, nil)
}

// AppendFile adds to the end of a file, which it makes as WriteFile does.
func AppendFile(path string, data []byte) error {
	return fileRequest{Op: "append", Path: path}.do(data, nil)
}

// Rename moves a file within one granted folder, over any that has the new name.
func Rename(from, to string) error { return fileRequest{Op: "rename", Path: from, To: to}.do(nil, nil) }

// Remove removes a file or an empty folder.
func Remove(path string) error { return fileRequest{Op: "remove", Path: path}.do(nil, nil) }

// Stat describes a file, under the grant to read or to write it.
func Stat(path string) (info FileInfo, err error) {
	err = fileRequest{Op: "stat", Path: path}.do(nil, &info)
	return info, err
}

// ReadDir lists a folder by name.
func ReadDir(path string) (entries []FileInfo, err error) {
	err = fileRequest{Op: "list", Path: path}.do(nil, &entries)
	return entries, err
}
