<?xml version="1.0" encoding="UTF-8"?>
  <testsuites tests="4" disabled="3" errors="0" failures="0" time="0.003662739">
      <testsuite name="e2e" package="/tmp/e2e" tests="4" disabled="0" skipped="3" errors="0" failures="0" time="0.003662739" timestamp="2026-12-31T05:49:09">
          <properties>
              <property name="SuiteSucceeded" value="true"></property>
              <property name="SuiteHasProgrammaticFocus" value="false"></property>
              <property name="SpecialSuiteFailureReason" value=""></property>
              <property name="SuiteLabels" value="[]"></property>
              <property name="RandomSeed" value="1"></property>
              <property name="RandomizeAllSpecs" value="false"></property>
              <property name="LabelFilter" value=""></property>
              <property name="FocusStrings" value=""></property>
              <property name="SkipStrings" value=""></property>
              <property name="FocusFiles" value=""></property>
              <property name="SkipFiles" value=""></property>
              <property name="FailOnPending" value="false"></property>
              <property name="FailOnEmpty" value="false"></property>
              <property name="FailFast" value="false"></property>
              <property name="FlakeAttempts" value="0"></property>
              <property name="DryRun" value="false"></property>
              <property name="ParallelTotal" value="1"></property>
              <property name="OutputInterceptorMode" value=""></property>
          </properties>
          <testcase name="[BeforeSuite]" classname="e2e" status="passed" time="7.9609e-05">
              <system-err>&gt; Enter [BeforeSuite] TOP-LEVEL - /tmp/e2e/e2e_test.go:12 @ 12/31/26 05:49:09.336&#xA;&lt; Exit [BeforeSuite] TOP-LEVEL - /tmp/e2e/e2e_test.go:12 @ 12/31/26 05:49:09.336 (0s)&#xA;</system-err>
          </testcase>
          <testcase name="[It] the cluster serves core" classname="e2e" status="skipped" time="0.000199106">
              <skipped message="skipped - no v1 Ingress"></skipped>
              <system-err>&gt; Enter [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.336&#xA;[SKIPPED] no v1 Ingress&#xA;In [BeforeEach] at: /tmp/e2e/e2e_test.go:18 @ 12/31/26 05:49:09.337&#xA;&lt; Exit [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.337 (0s)&#xA;</system-err>
          </testcase>
          <testcase name="[It] the cluster serves apps [slow]" classname="e2e" status="skipped" time="0.002969657">
              <skipped message="skipped - no v1 Ingress"></skipped>
              <system-err>&gt; Enter [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.337&#xA;[SKIPPED] no v1 Ingress&#xA;In [BeforeEach] at: /tmp/e2e/e2e_test.go:18 @ 12/31/26 05:49:09.34&#xA;&lt; Exit [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.34 (3ms)&#xA;</system-err>
          </testcase>
          <testcase name="[It] the cluster serves ingress" classname="e2e" status="skipped" time="0.000125757">
              <skipped message="skipped - no v1 Ingress"></skipped>
              <system-err>&gt; Enter [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.34&#xA;[SKIPPED] no v1 Ingress&#xA;In [BeforeEach] at: /tmp/e2e/e2e_test.go:18 @ 12/31/26 05:49:09.34&#xA;&lt; Exit [BeforeEach] the cluster - /tmp/e2e/e2e_test.go:16 @ 12/31/26 05:49:09.34 (0s)&#xA;</system-err>
          </testcase>
      </testsuite>
  </testsuites>