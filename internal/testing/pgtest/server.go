package pgtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Server is a PostgreSQL on loopback, with its files in a temporary directory.
type Server struct {
	// URL is that of a superuser.
	URL string

	dir, bin, port, password string
	// account runs the programs, which refuse to run as root. It is nil for any other user.
	account           *user.User
	postgres, bouncer *process
}

// Program finds one of PostgreSQL's programs, or pgbouncer. Debian keeps them off the PATH.
func Program(name string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return filepath.EvalSymlinks(path)
	}
	for _, dir := range []string{"/usr/lib/postgresql/*/bin", "/usr/sbin"} {
		if found, _ := filepath.Glob(filepath.Join(dir, name)); len(found) > 0 {
			return found[len(found)-1], nil
		}
	}
	return "", fmt.Errorf("%s is not installed", name)
}

// Start creates a database cluster and runs it until Close.
func Start(ctx context.Context) (_ *Server, err error) {
	initdb, err := Program("initdb")
	if err != nil {
		return nil, err
	}
	s := &Server{bin: filepath.Dir(initdb), password: rand.Text()}
	if s.dir, err = os.MkdirTemp("", "pgtest"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if os.Geteuid() == 0 {
		if s.account, err = user.Lookup("nobody"); err != nil {
			return nil, err
		}
		uid, _ := strconv.Atoi(s.account.Uid)
		if err = os.Chown(s.dir, uid, -1); err != nil {
			return nil, err
		}
	}
	if s.port, err = freePort(); err != nil {
		return nil, err
	}
	s.URL = s.url(s.port)
	if err = s.write("password", s.password); err != nil {
		return nil, err
	}
	if output, err := s.command(initdb, "-D", "data", "-U", "postgres", "-A", "scram-sha-256", "--pwfile", "password",
		"-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return s, s.run(ctx)
}

func (s *Server) url(port string) string {
	return fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%s/postgres?sslmode=disable", s.password, port)
}

// write makes a file that the account can read, in a directory that no other can.
func (s *Server) write(name, content string) error {
	return os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o644)
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.dir, []string{"LC_ALL=C"}, time.Second
	runAs(cmd, s.account)
	return cmd
}

func (s *Server) run(ctx context.Context) (err error) {
	s.postgres, err = start(ctx, s.URL, s.command(filepath.Join(s.bin, "postgres"), "-D", "data", "-p", s.port,
		"-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=", "-c", "max_connections=300",
		"-c", "log_min_messages=fatal"))
	return err
}

// Crash stops the server with no checkpoint and no goodbye to its clients, and
// returns once it has recovered from its log.
func (s *Server) Crash(ctx context.Context) error {
	s.postgres.quit()
	return s.run(ctx)
}

// StartBouncer puts pgbouncer in transaction mode before the server, and returns its URL.
func (s *Server) StartBouncer(ctx context.Context) (string, error) {
	pgbouncer, err := Program("pgbouncer")
	if err != nil {
		return "", err
	}
	port, err := freePort()
	if err != nil {
		return "", err
	}
	if err := s.write("users", fmt.Sprintf("%q %q\n", "postgres", s.password)); err != nil {
		return "", err
	}
	if err := s.write("pgbouncer.ini", strings.Join([]string{
		"[databases]", "* = host=127.0.0.1 port=" + s.port,
		"[pgbouncer]", "listen_addr = 127.0.0.1", "listen_port = " + port, "unix_socket_dir =",
		"auth_type = scram-sha-256", "auth_file = users", "pool_mode = transaction", "server_round_robin = 1",
		"log_connections = 0", "log_disconnections = 0", "",
	}, "\n")); err != nil {
		return "", err
	}
	s.bouncer, err = start(ctx, s.url(port), s.command(pgbouncer, "pgbouncer.ini"))
	return s.url(port), err
}

// Close stops the programs and deletes their files.
func (s *Server) Close() {
	s.bouncer.quit()
	s.postgres.quit()
	_ = os.RemoveAll(s.dir)
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}
