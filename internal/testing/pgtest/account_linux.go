package pgtest

import (
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
)

// runAs also has the program end with this one, however that ends.
func runAs(cmd *exec.Cmd, account *user.User) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if account != nil {
		uid, _ := strconv.ParseUint(account.Uid, 10, 32)
		gid, _ := strconv.ParseUint(account.Gid, 10, 32)
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
}
