package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

// rootCount is about how many roots Amazon Linux trusts.
const rootCount = 140

// templateSettings are the variables that template.yaml sets for speed.
var templateSettings = []string{"GOMAXPROCS=1", "SSL_CERT_DIR=/dev/null"}

// secureDynamo is a DynamoDB emulator behind TLS, and the files with which a
// function comes to trust it.
type secureDynamo struct {
	server *rig.Server
	proxy  *rig.Proxy
	front  *httptest.Server
	dir    string
}

func startSecureDynamo(ctx context.Context) (*secureDynamo, error) {
	dir, err := os.MkdirTemp("", "roots")
	if err != nil {
		return nil, err
	}
	certificate, err := writeRoots(dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	server, _ := rig.StartMinidyn(ctx) // It never fails.
	d := &secureDynamo{server: server, proxy: rig.StartProxy(server.URL, &rig.ProxyOptions{RefusedItems: true}), dir: dir}
	d.front = httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: strings.TrimPrefix(d.proxy.URL, "http://")}))
	d.front.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	d.front.Config.ErrorLog = log.New(io.Discard, "", 0) // Functions are killed with their connections open.
	d.front.StartTLS()
	return d, nil
}

func (d *secureDynamo) close() {
	d.front.Close()
	d.proxy.Close()
	d.server.Close()
	_ = os.RemoveAll(d.dir) // It is temporary.
}

// A contender is a program with its settings.
type contender struct {
	program string
	env     []string
}

// function gives the contender a table of its own.
func (d *secureDynamo) function(ctx context.Context, c contender) (rig.Function, error) {
	f, _, err := function(ctx, c.program, d.server.URL)
	certs := filepath.Join(d.dir, "certs")
	f.Endpoint = d.front.URL
	f.Env = slices.Concat(f.Env, []string{
		// Go reads the bundle, and then each file in its two folders. On Amazon
		// Linux both are the bundle's own.
		"SSL_CERT_FILE=" + filepath.Join(certs, "bundle.pem"), "SSL_CERT_DIR=" + certs + ":" + certs,
		// Node.js has about as many roots built in.
		"NODE_EXTRA_CA_CERTS=" + filepath.Join(d.dir, "root.pem"),
		"AWS_SESSION_TOKEN=" + strings.Repeat("madeUp", 150),
	}, c.env)
	return f, err
}

// writeRoots writes a bundle of roots, and returns a chain of RSA certificates
// from the last of them to 127.0.0.1.
func writeRoots(dir string) (tls.Certificate, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048) // One key serves all, and saves making 142.
	if err != nil {
		return tls.Certificate{}, err
	}
	var chain [][]byte
	var issuer *x509.Certificate
	for i := range rootCount + 2 {
		subject := &x509.Certificate{
			SerialNumber: big.NewInt(int64(i + 1)), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
			Subject:  pkix.Name{Country: []string{"IE"}, Organization: []string{"Benchmark"}, CommonName: fmt.Sprint("Authority ", i)},
			KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature, SubjectKeyId: fmt.Appendf(nil, "%020d", i),
		}
		if i < rootCount {
			issuer = subject
		} else if i == rootCount+1 {
			subject.IsCA, subject.KeyUsage, subject.IPAddresses = false, x509.KeyUsageDigitalSignature, []net.IP{net.IPv4(127, 0, 0, 1)}
		}
		der, err := x509.CreateCertificate(rand.Reader, subject, issuer, key.Public(), key)
		if err != nil {
			return tls.Certificate{}, err
		}
		chain, issuer = append(chain, der), subject
	}
	var roots [][]byte
	for _, der := range chain[:rootCount] {
		roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	return tls.Certificate{Certificate: [][]byte{chain[rootCount+1], chain[rootCount]}, PrivateKey: key}, errors.Join(
		os.Mkdir(filepath.Join(dir, "certs"), 0o755),
		os.WriteFile(filepath.Join(dir, "certs", "bundle.pem"), bytes.Join(roots, nil), 0o644),
		os.WriteFile(filepath.Join(dir, "root.pem"), roots[rootCount-1], 0o644))
}
