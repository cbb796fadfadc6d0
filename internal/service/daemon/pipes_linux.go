package daemon

import (
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// Each time that one side reads from a Unix socket, Linux wakes the other side's poller to
// say that it may write. It does not for a pipe, so MCP goes through two pipes, which the
// broker sends when a client has read its welcome. On the socket, a client makes up to an eighth
// fewer calls, depending on the machine.

// sendStreams returns the broker's side of a client's MCP.
func sendStreams(conn *net.UnixConn) (streams, error) {
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		return streams{}, err
	}
	var requests, replies [2]int
	if err := unix.Pipe2(requests[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return streams{}, err
	}
	defer unix.Close(requests[1])
	if err := unix.Pipe2(replies[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return streams{}, errors.Join(err, unix.Close(requests[0]))
	}
	defer unix.Close(replies[0])
	pipes := pipeStreams(requests[0], replies[1], conn)
	if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(replies[0], requests[1]), nil); err != nil {
		pipes.close()
		return streams{}, err
	}
	return pipes, nil
}

// receiveStreams returns the client's side.
func receiveStreams(conn *net.UnixConn) (streams, error) {
	if _, err := conn.Write([]byte{0}); err != nil {
		return streams{}, err
	}
	const descriptorSize = 4
	control := make([]byte, unix.CmsgSpace(2*descriptorSize))
	_, size, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return streams{}, err
	}
	var descriptors []int
	if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) == 1 {
		descriptors, _ = unix.ParseUnixRights(&messages[0]) // their number tells
	}
	if len(descriptors) != 2 {
		return streams{}, errors.New("the shared broker's pipes did not arrive")
	}
	return pipeStreams(descriptors[0], descriptors[1], conn), nil
}

func pipeStreams(in, out int, socket *net.UnixConn) streams {
	return streams{os.NewFile(uintptr(in), "pipe"), os.NewFile(uintptr(out), "pipe"), socket}
}
